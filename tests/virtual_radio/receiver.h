// The receive path: it plays a band's bursts through the channel and the impairments of a pair of radios.
#pragma once

#include "shared_state.h"

#include <random>
#include <vector>

namespace virtual_radio {

// Reproducible complex Gaussian noise of power 1, as segments of one table.
class NoiseTable {
  public:
    static constexpr int64_t SEGMENT_LENGTH = 16384;

    NoiseTable() : values_(TABLE_LENGTH) {
        std::mt19937 generator;
        std::normal_distribution<float> normal(0, std::sqrt(0.5f));
        for (Sample &value : values_) value = {normal(generator), normal(generator)};
    }

    // The noise sequence of `key` from sample `index` on. It is valid up to the next multiple of SEGMENT_LENGTH.
    const Sample *get_noise(uint64_t key, int64_t index) const {
        const uint64_t segment_start = combine_hash(key, index / SEGMENT_LENGTH) % (TABLE_LENGTH - SEGMENT_LENGTH);
        return &values_[segment_start + index % SEGMENT_LENGTH];
    }

  private:
    static constexpr int64_t TABLE_LENGTH = 1 << 20;
    std::vector<Sample> values_;
};

inline const NoiseTable &get_noise_table() {
    static const NoiseTable table;
    return table;
}

// Plays each burst at its start time, or as soon afterwards as it can, and always whole.
class Receiver {
  public:
    Receiver(const Tuning &tuning, float adc_full_scale) : tuning_(tuning), adc_full_scale_(adc_full_scale) {
        // A polyphase fractional-delay filter: a sinc under a Blackman window.
        for (int phase = 0; phase <= PHASE_COUNT; phase++) {
            for (int tap = 0; tap < TAP_COUNT; tap++) {
                const double x = M_PI * (tap - TAP_COUNT / 2 + 1 - double(phase) / PHASE_COUNT);
                const double angle = 2 * x / TAP_COUNT;
                const double window = 0.42 + 0.5 * std::cos(angle) + 0.08 * std::cos(2 * angle);
                delay_filters_[phase][tap] = (x ? std::sin(x) / x : 1) * window;
            }
        }
    }

    // Discards everything before the current time.
    void skip_to_current_time() {
        Band &band = get_band();
        read_index_ = tuning_.get_current_index();
        for (burst_index_ = band.burst_count; burst_index_ > 0; burst_index_--) {
            const Burst &previous = band.get_burst(burst_index_ - 1);
            if (previous.start_index + previous.length <= read_index_) break;
        }
        burst_position_ = 0;
        if (burst_index_ < band.burst_count) burst_position_ = std::max<int64_t>(read_index_ - get_burst().start_index, 0);
    }

    // Returns how far the reader is behind the clock. Time spent waiting for a slow transmitter is first deducted.
    double update_lag_s() {
        if (burst_position_ > 0 && get_burst().is_growing) {
            const int64_t available_count = get_burst().length - burst_position_;
            read_index_ = std::max(read_index_, tuning_.get_current_index() - available_count);
        }
        return (tuning_.get_current_index() - read_index_) / tuning_.sample_rate_hz;
    }

    // Blocks until the clock has passed the next `count` samples, and writes them to `output`.
    // is_connected: whether the selected antenna port has the cable. has_aliasing: doubles the front end's noise.
    void read(Sample *output, int64_t count, bool is_connected, bool has_aliasing) {
        tuning_.sleep_until_index(read_index_ + count);
        const float gain = db_to_amplitude(tuning_.gain_db - UNITY_RX_GAIN_DB);
        const float aliasing_factor = has_aliasing ? std::sqrt(2.0f) : 1;
        const float front_end_noise = db_to_amplitude(FRONT_END_NOISE_DBFS) * gain * aliasing_factor;
        const float noise_amplitude = std::hypot(front_end_noise, db_to_amplitude(ADC_NOISE_DBFS)) *
                                      std::sqrt(tuning_.sample_rate_hz / REFERENCE_RATE_HZ);
        for (int64_t position = 0; position < count;) {
            const int64_t gap_length = count_samples_to_next_burst();
            int64_t rendered_count;
            if (gap_length > 0) {
                rendered_count = render_noise(output + position, std::min(count - position, gap_length), noise_amplitude);
            } else {
                const float path_gain = is_connected ? db_to_amplitude(get_band().path_db) * gain : 0;
                rendered_count = render_burst(output + position, count - position, noise_amplitude, path_gain);
            }
            position += rendered_count;
            read_index_ += rendered_count;
        }
        digitize(reinterpret_cast<float *>(output), count);
    }

  private:
    static constexpr int64_t TAP_COUNT = 24;
    static constexpr int64_t PHASE_COUNT = 512;
    // The sample clocks drift apart so slowly that this many samples can share one phase of the delay filter.
    static constexpr int64_t BLOCK_LENGTH = 64;
    // The gain settings at which a signal passes at unchanged amplitude.
    static constexpr double UNITY_TX_GAIN_DB = 47;
    static constexpr double UNITY_RX_GAIN_DB = 40;
    // Noise powers in REFERENCE_RATE_HZ. The RX gain amplifies the first, but not the second.
    static constexpr double FRONT_END_NOISE_DBFS = -36;
    static constexpr double ADC_NOISE_DBFS = -62;
    // A growing burst that gets no samples for this long is ended, since its transmitter was probably killed.
    static constexpr double TRANSMITTER_TIMEOUT_S = 5;
    static constexpr double TRANSMITTER_POLL_PERIOD_S = 0.001;

    Band &get_band() const { return *tuning_.band; }
    Burst &get_burst() const { return get_band().get_burst(burst_index_); }

    // Maps a hash to [0, 1).
    static double to_unit_interval(uint64_t hash) { return std::ldexp(hash >> 11, -53); }

    int64_t count_samples_to_next_burst() const {
        if (burst_index_ == get_band().burst_count) return INT64_MAX;
        if (burst_position_ > 0) return 0;
        return std::max<int64_t>(get_burst().start_index - read_index_, 0);
    }

    // Writes up to `count` samples of noise, and returns their number.
    int64_t render_noise(Sample *output, int64_t count, float noise_amplitude) const {
        count = std::min(count, NoiseTable::SEGMENT_LENGTH - read_index_ % NoiseTable::SEGMENT_LENGTH);
        const Sample *noise = noise_table_.get_noise(get_band().seed, read_index_);
        for (int64_t n = 0; n < count; n++) output[n] = noise_amplitude * noise[n];
        return count;
    }

    // Blocks until the burst has min_length samples or has ended, and returns its length.
    static int64_t wait_for_length(Burst &burst, int64_t min_length) {
        if (!burst.is_growing || burst.length >= min_length) return burst.length;
        const double deadline_s = get_time_s() + TRANSMITTER_TIMEOUT_S;
        while (burst.is_growing && burst.length < min_length) {
            if (get_time_s() > deadline_s) burst.is_growing = false;
            sleep_for(TRANSMITTER_POLL_PERIOD_S);
        }
        return burst.length;
    }

    // Writes up to `count` samples of the current burst, and returns their number. It applies the sample clock error,
    // the power amplifier's compression, the carrier offset, the path gain and the noise.
    int64_t render_burst(Sample *output, int64_t count, float noise_amplitude, float path_gain) {
        const Band &band = get_band();
        Burst &burst = get_burst();
        const double clock_ratio = 1 + band.ppm * 1e-6;
        const double fractional_delay = to_unit_interval(combine_hash(burst.random_key, -1));
        const double initial_phase = 2 * M_PI * to_unit_interval(combine_hash(burst.random_key, -2));
        const double phase_step = 2 * M_PI * (band.tx_freq * clock_ratio - tuning_.freq_hz) / tuning_.sample_rate_hz;
        const float tx_gain = db_to_amplitude(band.gain_slope * (band.tx_gain_db - UNITY_TX_GAIN_DB));
        const bool is_in_band = std::abs(phase_step) < M_PI;
        const float total_gain = is_in_band ? tx_gain * path_gain : 0;
        const float saturation_scale = std::pow(tx_gain / db_to_amplitude(band.saturation_db), 2);
        Sample phasors[BLOCK_LENGTH];
        for (int n = 0; n < BLOCK_LENGTH; n++) phasors[n] = std::polar(1.0, phase_step * n);

        // Blocks are aligned to the burst's start, so the samples do not depend on the sizes of the reads.
        for (int64_t position = 0; position < count;) {
            const int64_t block_offset = burst_position_ % BLOCK_LENGTH;
            const int64_t block_start = burst_position_ - block_offset;
            const double source_position = fractional_delay + block_start * clock_ratio;
            const int64_t source_index = source_position;
            const int64_t burst_length = wait_for_length(burst, source_index + BLOCK_LENGTH + TAP_COUNT);
            if (source_index >= burst_length) {
                burst_index_++;
                burst_position_ = 0;
                return position;
            }
            Sample block[BLOCK_LENGTH] = {};
            const float *taps = delay_filters_[int((source_position - source_index) * PHASE_COUNT + 0.5)];
            interpolate_block(burst.ring_offset, burst_length, source_index, taps, block);
            const double block_phase = std::remainder(initial_phase + phase_step * block_start, 2 * M_PI);
            const Sample carrier = std::polar<float>(total_gain, block_phase);
            const Sample *noise = noise_table_.get_noise(burst.random_key, block_start);
            for (int n = 0; n < BLOCK_LENGTH; n++) {
                // Rapp's amplifier model with smoothness 2. relative_power is 1 at saturation.
                const float relative_power = saturation_scale * std::norm(block[n]);
                const float compression = std::sqrt(std::sqrt(1 + relative_power * relative_power));
                block[n] = block[n] * phasors[n] * carrier / compression + noise_amplitude * noise[n];
            }
            const int64_t copied_count = std::min(BLOCK_LENGTH - block_offset, count - position);
            std::copy_n(block + block_offset, copied_count, output + position);
            position += copied_count;
            burst_position_ += copied_count;
        }
        return count;
    }

    // Adds BLOCK_LENGTH filtered samples, from source_index of a burst on, to `block`. Outside the burst are zeros.
    void interpolate_block(
        int64_t ring_offset, int64_t burst_length, int64_t source_index, const float *taps, Sample *block) const {
        Sample window[BLOCK_LENGTH + TAP_COUNT] = {};
        const int64_t window_start = source_index - TAP_COUNT / 2 + 1;
        const int64_t valid_end = std::min(BLOCK_LENGTH + TAP_COUNT, burst_length - window_start);
        for (int64_t n = std::max<int64_t>(-window_start, 0); n < valid_end; n++)
            window[n] = get_band().samples[(ring_offset + window_start + n) % SAMPLE_CAPACITY];
        auto input = reinterpret_cast<const float *>(window);
        auto output = reinterpret_cast<float *>(block);
        for (int tap = 0; tap < TAP_COUNT; tap++)
            for (int n = 0; n < 2 * BLOCK_LENGTH; n++) output[n] += taps[tap] * input[n + 2 * tap];
    }

    // Applies IQ imbalance, DC offset, clipping and quantization to `count` interleaved I/Q pairs.
    void digitize(float *values, int64_t count) const {
        const Band &band = get_band();
        const Sample imbalance = std::polar<float>(db_to_amplitude(band.iq_gain_db), band.iq_phase_deg * M_PI / 180);
        const float dc = band.dc;
        const float full_scale = adc_full_scale_;
        for (int64_t n = 0; n < 2 * count; n += 2)
            values[n + 1] = imbalance.real() * values[n + 1] + imbalance.imag() * values[n];
        for (int64_t n = 0; n < 2 * count; n++)
            values[n] = std::nearbyint(std::min(std::max(values[n] + dc, -1.0f), 1.0f) * full_scale) / full_scale;
    }

    const Tuning &tuning_;
    const float adc_full_scale_;  // The largest integer that the converter gives.
    const NoiseTable &noise_table_ = get_noise_table();
    float delay_filters_[PHASE_COUNT + 1][TAP_COUNT];
    int64_t read_index_ = 0;  // The time of the next sample.
    int64_t burst_index_ = 0;  // The burst that is being played, or else the next one.
    int64_t burst_position_ = 0;  // How many samples of that burst have been played.
};

}  // namespace virtual_radio
