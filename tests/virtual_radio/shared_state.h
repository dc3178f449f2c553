// The memory that all processes of one test share: the virtual clock and two frequency bands.
// harness.py creates the files, in the directory that GENSEC_VIRTUAL_RADIO names.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <complex>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <thread>

namespace virtual_radio {

using Sample = std::complex<float>;

// The sample rate at which durations in samples and noise powers are stated.
constexpr double REFERENCE_RATE_HZ = 2e6;
// A stream that is tuned within FEEDBACK_BAND_RADIUS_HZ of FEEDBACK_BAND_HZ uses the feedback band.
constexpr double FEEDBACK_BAND_HZ = 868e6;
constexpr double FEEDBACK_BAND_RADIUS_HZ = 5e6;
// Capacities of a band's two ring buffers.
constexpr int64_t SAMPLE_CAPACITY = 1 << 25;
constexpr int64_t BURST_CAPACITY = 1 << 14;

// Mirrors the fields of clock.py, which documents them.
struct ClockState {
    std::atomic<double> offset_s;
    std::atomic<double> limit_s;
    double start_s;
};

// One transmitted burst, with its leading and trailing zeros.
struct Burst {
    int64_t start_index;  // Its start time, in samples of the transmitter.
    int64_t ring_offset;  // The position of its first sample in Band::samples, before wrapping.
    uint64_t random_key;  // Determines its noise, carrier phase and sampling phase.
    std::atomic<int64_t> length;
    std::atomic<bool> is_growing;  // Whether the transmitter is still appending samples.
};

// A frequency band: a queue of bursts from one transmitter at a time.
struct Band {
    // These doubles mirror DEFAULT_PARAMETERS of harness.py, in order. They are documented there.
    double path_db, ppm, iq_gain_db, iq_phase_deg, dc, saturation_db, gain_slope, seed;
    double hackrf_count, master_clock_hz;
    double underflow_sample, overflow_sample, overflow_s;
    double tx_freq, tx_gain_db, tx_amplifier_db, tx_bandwidth_hz, tx_stream_count, wrapped_sample_count;

    std::atomic<int64_t> burst_count;
    int64_t sample_count;  // Of all finished bursts.
    Burst bursts[BURST_CAPACITY];
    Sample samples[SAMPLE_CAPACITY];

    Burst &get_burst(int64_t index) { return bursts[index % BURST_CAPACITY]; }
};

// Maps a shared file, which is first extended to the size of State.
template <typename State> State &map_shared_file(const std::string &file_name) {
    const char *directory = getenv("GENSEC_VIRTUAL_RADIO");
    if (!directory) throw std::runtime_error("GENSEC_VIRTUAL_RADIO is not set; start the process through harness.py");
    const std::string path = std::string(directory) + "/" + file_name;
    const int descriptor = open(path.c_str(), O_RDWR);
    if (descriptor < 0) throw std::runtime_error("cannot open " + path);
    if (lseek(descriptor, 0, SEEK_END) < off_t(sizeof(State)) && ftruncate(descriptor, sizeof(State)))
        throw std::runtime_error("cannot extend " + path);
    void *address = mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    if (address == MAP_FAILED) throw std::runtime_error("cannot map " + path);
    return *static_cast<State *>(address);
}

inline Band &get_main_band() {
    static Band &band = map_shared_file<Band>("main.band");
    return band;
}

inline Band &select_band(double freq_hz) {
    static Band &feedback_band = map_shared_file<Band>("feedback.band");
    return std::abs(freq_hz - FEEDBACK_BAND_HZ) < FEEDBACK_BAND_RADIUS_HZ ? feedback_band : get_main_band();
}

// Virtual seconds since one second before the test started. The margin keeps all sample indices positive.
inline double get_time_s() {
    static const ClockState &clock = map_shared_file<ClockState>("clock");
    // This order of reads keeps the result monotonic: see VirtualClock.advance_limit.
    const double limit_s = clock.limit_s;
    const double offset_s = clock.offset_s;
    const std::chrono::duration<double> real_time = std::chrono::steady_clock::now().time_since_epoch();
    return 1 + (std::min(real_time.count() - offset_s, limit_s) - clock.start_s);
}

// Blocks until the virtual time reaches deadline_s.
inline void sleep_until(double deadline_s) {
    constexpr double PAUSED_POLL_PERIOD_S = 0.02;  // As in clock.py.
    double min_sleep_s = 0;
    for (double now_s = get_time_s(); now_s < deadline_s; now_s = get_time_s()) {
        std::this_thread::sleep_for(std::chrono::duration<double>(std::max(deadline_s - now_s, min_sleep_s)));
        min_sleep_s = PAUSED_POLL_PERIOD_S;
    }
}

inline void sleep_for(double duration_s) { sleep_until(get_time_s() + duration_s); }

// The settings of one direction of a radio.
struct Tuning {
    Band *band = &get_main_band();
    double freq_hz = 1e9;
    double sample_rate_hz = REFERENCE_RATE_HZ;
    double gain_db = 0;  // Of all stages together.

    // The virtual time, as an index into a stream at this sample rate.
    int64_t get_current_index() const { return get_time_s() * sample_rate_hz; }
    void sleep_until_index(int64_t index) const { sleep_until(index / sample_rate_hz); }
};

inline float db_to_amplitude(double db) { return std::pow(10.0, db / 20); }

// A hash of two numbers, by SplitMix64's finalizer.
inline uint64_t combine_hash(uint64_t key, int64_t value) {
    key = (key + 1) * 0x9e3779b97f4a7c15 + value;
    key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9;
    key = (key ^ key >> 27) * 0x94d049bb133111eb;
    return key ^ key >> 31;
}

}  // namespace virtual_radio
