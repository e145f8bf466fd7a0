// uint8 NHWC images in RGB to the network's input.
// Each value is looked up in a table that the host computed, so the bits equal the host's.

constexpr int PREPROCESS_THREADS = 256;  // repeated in preprocess.py

struct Images {  // repeated in preprocess.py
    const unsigned char *pixels;
    void *input;
    const void *table;  // for each of the input's channels, the values of 0 to 255
    int pixels_per_image;
    int value_bytes;
    int is_bgr;
    int channels_last;
};

template <typename Value>
__device__ inline void look_up(const Images &images, long long at, int entry) {
    ((Value *)images.input)[at] = ((const Value *)images.table)[entry];
}

// A thread for each pixel; the grid's y is the image.
extern "C" __global__ void __launch_bounds__(PREPROCESS_THREADS) preprocess(Images images) {
    int pixel = blockIdx.x * PREPROCESS_THREADS + threadIdx.x;
    if (pixel >= images.pixels_per_image) return;
    long long plane = images.pixels_per_image, start = blockIdx.y * 3 * plane;
    for (int channel = 0; channel < 3; ++channel) {
        int colour = images.is_bgr ? 2 - channel : channel;
        int entry = 256 * channel + images.pixels[start + 3ll * pixel + colour];
        long long at = start + (images.channels_last ? 3ll * pixel + channel : channel * plane + pixel);
        if (images.value_bytes == 4) look_up<unsigned>(images, at, entry);
        else if (images.value_bytes == 2) look_up<unsigned short>(images, at, entry);
        else look_up<unsigned char>(images, at, entry);
    }
}
