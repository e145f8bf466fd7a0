// uint8 NHWC images to the network's input: NCHW, divided by 255 or by 1, in float32 or float16.
// The bits equal those of a float32 division that is then rounded to the input's type.

constexpr int PREPROCESS_THREADS = 256;  // repeated in preprocess.py

struct Images {  // repeated in preprocess.py
    const unsigned char *pixels;
    void *planes;
    int pixels_per_image;
    int is_half;
    int is_bgr;
    float divisor;
};

// Rounds to the nearest half, ties to even. The value is zero or from 1/255 to 255, so never
// subnormal as a half, and only the exponent's bias has to move.
__device__ inline unsigned short narrow(float value) {
    unsigned bits = __float_as_uint(value);
    if (bits == 0) return 0;
    return (unsigned short)((bits - (112u << 23) + 0xfffu + (bits >> 13 & 1)) >> 13);
}

// A thread for each pixel; the grid's y is the image.
extern "C" __global__ void __launch_bounds__(PREPROCESS_THREADS) preprocess(Images images) {
    int pixel = blockIdx.x * PREPROCESS_THREADS + threadIdx.x;
    if (pixel >= images.pixels_per_image) return;
    long long plane = images.pixels_per_image, start = blockIdx.y * 3 * plane;
    for (int channel = 0; channel < 3; ++channel) {
        float value = images.pixels[start + 3ll * pixel + channel] / images.divisor;
        long long at = start + (images.is_bgr ? 2 - channel : channel) * plane + pixel;
        if (images.is_half) ((unsigned short *)images.planes)[at] = narrow(value);
        else ((float *)images.planes)[at] = value;
    }
}
