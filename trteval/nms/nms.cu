// Exact greedy NMS for a batch, to the contract in docs/nms.md.
//
// Queue a reset of `tally` to zero, then nms_collect, then nms_sweep. Nothing waits for the host.
// Compile with --fmad=false: a fused multiply-add changes the union's last bit, and so decisions.
// There are no headers, so that NVRTC compiles this file as it stands.

// A candidate: its score's bits above its complemented index. Keys are unique; larger is better.
typedef unsigned long long Key;
typedef unsigned long long Mask;  // one bit for each box of a tile

constexpr int COLLECT_THREADS = 256;  // the two launch sizes are repeated in cuda.py
constexpr int SWEEP_THREADS = 512;
constexpr int BAND = 1024;  // keys sorted at once
constexpr int TILE = 64;    // boxes decided at once
constexpr int PARTS = SWEEP_THREADS / TILE;  // threads that share the work for one box
constexpr int KEPT_IN_SHARED = 320;          // later ones are read back from the output
constexpr int DIGIT_BITS = 11;
constexpr int BINS = 1 << DIGIT_BITS;
constexpr int GROUPS = 64;
constexpr int GROUP_BINS = BINS / GROUPS;
constexpr Key ABOVE_ALL = ~0ull;
static_assert(PARTS * 8 == TILE, "each part fills one byte of a box's mask");

struct Box { float x1, y1, x2, y2; };
struct Detection { Box box; float score; int class_id; };
struct Counts { int kept, candidates, walked, nonfinite; };
struct Tally { int candidates, nonfinite; };

enum Type { FLOAT32, FLOAT16, INT32, INT64 };  // repeated in cuda.py

struct Column {  // a value for each image and anchor, `stride` apart. `first` is null if it is absent.
    const void *first;
    int stride, type;
};

struct Job {  // repeated in cuda.py
    const void *raw;        // batch x anchors x channels values, in the order of the strides
    Key *pool;              // batch x pool_size
    Tally *tally;           // batch
    Counts *counts;         // batch
    Detection *detections;  // batch x max_det
    Column score, index, factor;  // of a graph that picks each anchor's best class itself
    int anchors, classes, channels, first_class, anchor_stride, channel_stride;
    int is_half, has_corners, has_objectness, multi_label, class_agnostic;
    int max_det, max_candidates, pool_size;
    float conf, iou;
};

// ---- Reading the raw tensor ----

__device__ inline float widen(unsigned half) {
    unsigned sign = (half & 0x8000u) << 16, rest = (half & 0x7fffu) << 13;
    if (rest >= 0x0f800000u) return __uint_as_float(sign | rest | 0x7f800000u);  // inf or NaN
    // Multiplying by 2^112 moves the exponent's bias from 15 to 127, for subnormals too.
    return __uint_as_float(sign | rest) * __uint_as_float(0x77800000u);
}

__device__ inline bool is_finite(float value) {
    return (__float_as_uint(value) & 0x7f800000u) != 0x7f800000u;
}

__device__ inline float value_at(const Job &job, int image, int anchor, int channel) {
    long long at = (long long)image * job.anchors * job.channels +
                   (anchor * job.anchor_stride + channel * job.channel_stride);
    return job.is_half ? widen(((const unsigned short *)job.raw)[at]) : ((const float *)job.raw)[at];
}

__device__ inline float value_in(const Job &job, const Column &column, int image, int anchor) {
    long long at = ((long long)image * job.anchors + anchor) * column.stride;
    if (column.type == FLOAT32) return ((const float *)column.first)[at];
    if (column.type == FLOAT16) return widen(((const unsigned short *)column.first)[at]);
    if (column.type == INT32) return (float)((const int *)column.first)[at];
    return (float)((const long long *)column.first)[at];
}

// The centre, the width and the height, in the order of a Box's members.
__device__ inline Box centre_at(const Job &job, int image, int anchor) {
    float a = value_at(job, image, anchor, 0), b = value_at(job, image, anchor, 1);
    float c = value_at(job, image, anchor, 2), d = value_at(job, image, anchor, 3);
    return job.has_corners ? Box{(a + c) * 0.5f, (b + d) * 0.5f, c - a, d - b} : Box{a, b, c, d};
}

__device__ inline Box box_at(const Job &job, int image, int anchor) {
    Box centre = centre_at(job, image, anchor);
    float x = centre.x1, y = centre.y1, half_width = centre.x2 * 0.5f, half_height = centre.y2 * 0.5f;
    return Box{x - half_width, y - half_height, x + half_width, y + half_height};
}

__device__ inline float picked_score(const Job &job, int image, int anchor) {
    float score = value_in(job, job.score, image, anchor);
    return job.factor.first ? score * value_in(job, job.factor, image, anchor) : score;
}

__device__ inline Key make_key(float score, int index) {
    return (Key)__float_as_uint(score) << 32 | ~(unsigned)index;
}
__device__ inline float score_of(Key key) { return __uint_as_float((unsigned)(key >> 32)); }
__device__ inline int index_of(Key key) { return (int)~(unsigned)key; }

constexpr int NONFINITE = -1;

// The number of one anchor's candidates, or NONFINITE if the anchor must be dropped.
__device__ inline int count_candidates(const Job &job, int image, int anchor) {
    if (job.score.first) {
        Box box = centre_at(job, image, anchor);
        float score = picked_score(job, image, anchor), index = value_in(job, job.index, image, anchor);
        bool sound = is_finite(box.x1) && is_finite(box.y1) && is_finite(box.x2) && is_finite(box.y2) &&
                     is_finite(score) && index >= 0 && index < job.classes;
        return sound ? score > job.conf : NONFINITE;
    }
    float objectness = job.has_objectness ? value_at(job, image, anchor, 4) : 1.0f;
    if (!is_finite(objectness)) return NONFINITE;
    if (job.has_objectness && !(objectness > job.conf)) return 0;
    // No early exit, so that the loads do not wait for one another.
    bool finite = true;
    int count = 0;
    for (int channel = 0; channel < 4; ++channel)
        finite &= is_finite(value_at(job, image, anchor, channel));
#pragma unroll 8
    for (int c = 0; c < job.classes; ++c) {
        float probability = value_at(job, image, anchor, job.first_class + c);
        finite &= is_finite(probability);
        count += objectness * probability > job.conf;
    }
    if (!finite) return NONFINITE;
    return job.multi_label ? count : count > 0;
}

// Calls visit(key) for each candidate of an anchor that has some.
template <typename Visit>
__device__ inline void visit_candidates(const Job &job, int image, int anchor, Visit visit) {
    if (job.score.first) {
        int index = anchor * job.classes + (int)value_in(job, job.index, image, anchor);
        visit(make_key(picked_score(job, image, anchor), index));
        return;
    }
    float objectness = job.has_objectness ? value_at(job, image, anchor, 4) : 1.0f;
    Key best = 0;
    for (int c = 0; c < job.classes; ++c) {
        float score = objectness * value_at(job, image, anchor, job.first_class + c);
        if (!(score > job.conf)) continue;
        Key key = make_key(score, anchor * job.classes + c);
        if (job.multi_label) visit(key);
        else if (key > best) best = key;
    }
    if (best) visit(best);
}

// A thread for each anchor; the grid's y is the image. Few anchors get past their objectness.
// The tally runs on past the pool's end, and the writes do not.
extern "C" __global__ void __launch_bounds__(COLLECT_THREADS) nms_collect(Job job) {
    int image = blockIdx.y, anchor = blockIdx.x * COLLECT_THREADS + threadIdx.x;
    if (anchor >= job.anchors) return;
    int count = count_candidates(job, image, anchor);
    if (count == NONFINITE) atomicAdd(&job.tally[image].nonfinite, 1);
    if (count <= 0) return;
    Key *pool = job.pool + (long long)image * job.pool_size;
    int slot = atomicAdd(&job.tally[image].candidates, count);
    if (slot >= job.pool_size) return;
    visit_candidates(job, image, anchor, [&](Key key) {
        if (slot < job.pool_size) pool[slot] = key;
        ++slot;
    });
}

// ---- Selecting the best keys. Every thread of the block calls these together. ----

// The two sources of keys. They are structs because NVRTC 12 refuses generic lambdas.
struct EachCandidate {
    const Job &job;
    int image;
    template <typename Visit>
    __device__ void operator()(Visit visit) const {
        for (int anchor = threadIdx.x; anchor < job.anchors; anchor += SWEEP_THREADS)
            if (count_candidates(job, image, anchor) > 0) visit_candidates(job, image, anchor, visit);
    }
};

struct EachUnwalked {
    const Key *pool;
    int pooled;
    Key last;
    template <typename Visit>
    __device__ void operator()(Visit visit) const {
        for (int i = threadIdx.x; i < pooled; i += SWEEP_THREADS)
            if (pool[i] < last) visit(pool[i]);
    }
};

struct Selection {
    int histogram[BINS];
    int group_total[GROUPS];
    int digit, above, inside;  // the bin where the wanted rank lies; the keys over it and in it
    int gathered;
};

// Finds the bin, counted from the top, that holds the key of rank `rank` (from 1).
__device__ inline void find_bin(Selection &s, int rank) {
    int group = threadIdx.x;
    if (group < GROUPS) {
        int total = 0;
        // Each thread starts at another bin, and so in another memory bank.
        for (int i = 0; i < GROUP_BINS; ++i)
            total += s.histogram[group * GROUP_BINS + (i + group) % GROUP_BINS];
        s.group_total[group] = total;
    }
    __syncthreads();  // the groups' totals are complete
    if (group < GROUPS) {
        int above = 0;
        for (int higher = group + 1; higher < GROUPS; ++higher) above += s.group_total[higher];
        if (above < rank && rank <= above + s.group_total[group]) {
            int digit = (group + 1) * GROUP_BINS - 1;
            while (above + s.histogram[digit] < rank) above += s.histogram[digit--];
            s.digit = digit;
            s.above = above;
            s.inside = s.histogram[digit];
        }
    }
    __syncthreads();  // the bin is known
}

// A radix select. Returns a cut that has between `least` and `most` of the keys at or above it.
// There must be at least `least`. Keys are unique, so the last digit settles it at the latest.
template <typename EachKey>
__device__ inline Key find_cut(Selection &s, EachKey each_key, int least, int most) {
    Key prefix = 0;
    int taken = 0;
    for (int high = 63;; high -= DIGIT_BITS) {  // scores are positive, so bit 63 is clear
        int low = high > DIGIT_BITS ? high - DIGIT_BITS : 0, bits = high - low;
        for (int bin = threadIdx.x; bin < BINS; bin += SWEEP_THREADS) s.histogram[bin] = 0;
        __syncthreads();  // the histogram is empty
        each_key([&](Key key) {
            if (key >> high == prefix) atomicAdd(&s.histogram[key >> low & ((1 << bits) - 1)], 1);
        });
        __syncthreads();  // the histogram is complete
        find_bin(s, least - taken);
        prefix = prefix << bits | s.digit;
        taken += s.above;
        if (taken + s.inside <= most) return prefix << low;
    }
}

// Copies the best keys to `out`, in no order: all `available` if they fit in `most`, else at
// least `least`. Returns how many.
template <typename EachKey>
__device__ inline int take_best(
    Selection &s, EachKey each_key, int available, int least, int most, Key *out
) {
    Key cut = available > most ? find_cut(s, each_key, least, most) : 0;
    if (threadIdx.x == 0) s.gathered = 0;
    __syncthreads();  // the count is zero
    each_key([&](Key key) {
        if (key >= cut) out[atomicAdd(&s.gathered, 1)] = key;
    });
    __syncthreads();  // the keys are gathered
    return s.gathered;
}

// A bitonic sort, largest first.
__device__ inline void sort_band(Key *keys, int count) {
    int size = 1;
    while (size < count) size *= 2;
    for (int i = count + threadIdx.x; i < size; i += SWEEP_THREADS) keys[i] = 0;
    __syncthreads();  // the padding is in place
    for (int run = 2; run <= size; run *= 2) {
        for (int gap = run / 2; gap > 0; gap /= 2) {
            for (int pair = threadIdx.x; pair < size / 2; pair += SWEEP_THREADS) {
                int first = 2 * pair - (pair & (gap - 1)), second = first + gap;
                Key a = keys[first], b = keys[second];
                if ((a < b) == ((first & run) == 0)) {
                    keys[first] = b;
                    keys[second] = a;
                }
            }
            __syncthreads();  // this step's exchanges are done
        }
    }
}

// ---- The greedy walk ----

struct Walk {
    Key keys[BAND];
    Box boxes[BAND];
    int classes[BAND];
    Box kept_boxes[KEPT_IN_SHARED];
    int kept_classes[KEPT_IN_SHARED];
    union { Mask mask; unsigned char bytes[PARTS]; } victims[TILE];  // later boxes it overlaps
    unsigned suppressed[TILE / 32];                                  // by a box kept earlier
    Mask chosen;
};

__device__ inline bool overlaps(const Box &a, const Box &b, float threshold) {
    float width = fminf(a.x2, b.x2) - fmaxf(a.x1, b.x1);
    float height = fminf(a.y2, b.y2) - fmaxf(a.y1, b.y1);
    if (!(width > 0.0f && height > 0.0f)) return false;
    float overlap = width * height;
    float areas = (a.x2 - a.x1) * (a.y2 - a.y1) + (b.x2 - b.x1) * (b.y2 - b.y1);
    return overlap / (areas - overlap) > threshold;
}

// Decides the `size` boxes of the band from `start` on, and appends the survivors to the `kept`
// detections in `out`. Returns the survivors' bits.
__device__ inline Mask walk_tile(
    const Job &job, Walk &w, int start, int size, int kept, Detection *out
) {
    int member = threadIdx.x % TILE, part = threadIdx.x / TILE;
    if (member < size) {
        Box box = w.boxes[start + member];
        int class_id = w.classes[start + member];
        auto clashes = [&](const Box &other, int other_class) {
            return (other_class == class_id || job.class_agnostic) && overlaps(box, other, job.iou);
        };
        bool lost = false;
        for (int k = part; k < kept && !lost; k += PARTS)
            lost = k < KEPT_IN_SHARED ? clashes(w.kept_boxes[k], w.kept_classes[k])
                                      : clashes(out[k].box, out[k].class_id);
        if (lost) atomicOr(&w.suppressed[member / 32], 1u << member % 32);

        unsigned byte = 0;
        for (int bit = 0, other = part * 8; bit < 8 && other < size && !lost; ++bit, ++other)
            if (other > member && clashes(w.boxes[start + other], w.classes[start + other]))
                byte |= 1u << bit;
        w.victims[member].bytes[part] = (unsigned char)byte;
    }
    __syncthreads();  // every overlap is known

    if (threadIdx.x == 0) {
        Mask alive = ~0ull >> (TILE - size) & ~((Mask)w.suppressed[1] << 32 | w.suppressed[0]);
        Mask chosen = 0;
        for (int room = job.max_det - kept; alive && room; --room) {
            int best = __ffsll(alive) - 1;
            chosen |= 1ull << best;
            alive &= ~(w.victims[best].mask | chosen);
        }
        w.chosen = chosen;
        w.suppressed[0] = w.suppressed[1] = 0;
    }
    __syncthreads();  // the survivors are chosen

    Mask chosen = w.chosen;
    if (part == 0 && (chosen >> member & 1)) {
        int slot = kept + __popcll(chosen & ((1ull << member) - 1)), at = start + member;
        out[slot] = Detection{w.boxes[at], score_of(w.keys[at]), w.classes[at]};
        if (slot < KEPT_IN_SHARED) {
            w.kept_boxes[slot] = w.boxes[at];
            w.kept_classes[slot] = w.classes[at];
        }
    }
    __syncthreads();  // the kept list is complete
    return chosen;
}

// A block for each image. Whether a candidate is kept depends only on better ones, so bands of the best
// keys are sorted and walked until enough are kept, and the rest are never sorted.
extern "C" __global__ void __launch_bounds__(SWEEP_THREADS, 1) nms_sweep(Job job) {
    __shared__ Selection selection;
    __shared__ Walk walk;
    int image = blockIdx.x;
    Key *pool = job.pool + (long long)image * job.pool_size;
    Detection *out = job.detections + (long long)image * job.max_det;
    Tally tally = job.tally[image];
    if (threadIdx.x < TILE / 32) walk.suppressed[threadIdx.x] = 0;

    int pooled = tally.candidates;
    if (pooled > job.pool_size) {
        // The pool holds whichever keys arrived first, so fill it again with the best.
        EachCandidate each_candidate{job, image};
        pooled = take_best(
            selection, each_candidate, pooled, job.max_candidates, job.pool_size, pool
        );
        __syncthreads();  // every thread has read the count that the first band resets
    }

    EachUnwalked each_unwalked{pool, pooled, ABOVE_ALL};
    int limit = min(pooled, job.max_candidates), walked = 0, kept = 0;
    while (walked < limit && kept < job.max_det) {
        int count = take_best(selection, each_unwalked, pooled - walked, BAND / 2, BAND, walk.keys);
        sort_band(walk.keys, count);
        count = min(count, limit - walked);
        each_unwalked.last = walk.keys[count - 1];
        for (int i = threadIdx.x; i < count; i += SWEEP_THREADS) {
            int index = index_of(walk.keys[i]);
            walk.boxes[i] = box_at(job, image, index / job.classes);
            walk.classes[i] = index % job.classes;
        }
        __syncthreads();  // the band's boxes are loaded

        for (int start = 0; start < count && kept < job.max_det; start += TILE) {
            int size = min(TILE, count - start);
            Mask chosen = walk_tile(job, walk, start, size, kept, out);
            kept += __popcll(chosen);
            walked += kept < job.max_det ? size : TILE - __clzll(chosen);
        }
    }
    if (threadIdx.x == 0) job.counts[image] = Counts{kept, tally.candidates, walked, tally.nonfinite};
}
