// The transmit path: it cuts a sample stream into bursts and appends them to a band's queue.
#pragma once

#include "shared_state.h"

#include <map>

namespace virtual_radio {

// Publishes each burst only once it has ended, so that an underflow delays a burst but never tears it.
class Transmitter {
  public:
    explicit Transmitter(const Tuning &tuning) : tuning_(tuning) {}

    // Appends samples to the stream. Blocks while more than queue_capacity samples are ahead of the clock.
    void write(const Sample *samples, int64_t count, int64_t queue_capacity) {
        const int64_t gap_length = scale_to_rate(BURST_GAP_SAMPLES);
        // After a pause or an underflow, the stream resumes slightly ahead of the clock.
        write_index_ = std::max(write_index_, tuning_.get_current_index() + gap_length);
        tuning_.sleep_until_index(write_index_ - queue_capacity);
        for (int64_t n = 0; n < count; n++) {
            if (burst_length_ == 0) {
                while (n + SKIP_LENGTH < count && is_all_zero(samples + n)) n += SKIP_LENGTH;
                if (samples[n] == Sample(0)) continue;
                burst_start_index_ = write_index_ + n - gap_length / 2;
                append_zeros(gap_length / 2);
            }
            if (samples[n] != Sample(0)) {
                append_zeros(pending_zero_count_);
                append_sample(samples[n]);
            } else if (++pending_zero_count_ == gap_length) {
                end_burst();
            }
        }
        write_index_ += count;
        if (burst_length_ > scale_to_rate(MAX_HELD_SAMPLES)) publish_burst(true);
    }

    void end_burst() {
        if (burst_length_ == 0) return;
        append_zeros(scale_to_rate(BURST_GAP_SAMPLES) / 2);
        publish_burst(false);
        get_band().sample_count += burst_length_;
        burst_length_ = 0;
        is_published_ = false;
    }

    // Truncates all bursts at the current time.
    void discard_queue() {
        const int64_t current_index = tuning_.get_current_index();
        for (int64_t index = get_band().burst_count - 1; index >= 0; index--) {
            Burst &burst = get_band().get_burst(index);
            if (burst.start_index + burst.length <= current_index) break;
            burst.length = std::max<int64_t>(current_index - burst.start_index, 0);
        }
        write_index_ = 0;
    }

    void wait_until_queue_is_empty() const { tuning_.sleep_until_index(write_index_); }

    // Restarts the burst counts that enter the random keys. Any thread may call it.
    void reset_burst_counts() { must_reset_counts_ = true; }

  private:
    // The next three are in samples at REFERENCE_RATE_HZ.
    // This many zeros end a burst, which keeps half as many on either side.
    static constexpr int64_t BURST_GAP_SAMPLES = 384;
    // Burst lengths are compared in steps of this size, since a filter's tail depends on the data.
    static constexpr int64_t LENGTH_STEP_SAMPLES = 64;
    // A longer signal, such as a tone, is published while it still grows.
    static constexpr int64_t MAX_HELD_SAMPLES = 65536;
    // Silence is skipped in blocks of this many samples.
    static constexpr int64_t SKIP_LENGTH = 64;

    Band &get_band() const { return *tuning_.band; }

    int64_t scale_to_rate(int64_t reference_count) const {
        return reference_count * tuning_.sample_rate_hz / REFERENCE_RATE_HZ;
    }

    // Of SKIP_LENGTH samples. It has no early exit, so that the compiler vectorizes it.
    static bool is_all_zero(const Sample *samples) {
        int nonzero_count = 0;
        for (int n = 0; n < 2 * SKIP_LENGTH; n++) nonzero_count += reinterpret_cast<const float *>(samples)[n] != 0;
        return nonzero_count == 0;
    }

    void append_sample(Sample sample) {
        get_band().samples[(get_band().sample_count + burst_length_) % SAMPLE_CAPACITY] = sample;
        burst_length_++;
    }

    void append_zeros(int64_t count) {
        for (int64_t n = 0; n < count; n++) append_sample(0);
        pending_zero_count_ = 0;
    }

    // Hashes the seed, the gain, the burst's length, and the number of bursts of that length since the gain was set.
    // A burst's noise therefore depends neither on its time nor on the number of probes before it.
    uint64_t make_random_key(bool is_growing) {
        if (must_reset_counts_.exchange(false)) burst_counts_.clear();
        const int64_t length_class = is_growing ? 0 : burst_length_ / scale_to_rate(LENGTH_STEP_SAMPLES);
        const uint64_t gain_key = combine_hash(get_band().seed, 100 * tuning_.gain_db);
        return combine_hash(combine_hash(gain_key, length_class), burst_counts_[length_class]++);
    }

    // Makes the current burst visible to receivers, or updates its length.
    void publish_burst(bool is_growing) {
        Band &band = get_band();
        Burst &burst = band.get_burst(is_published_ ? band.burst_count - 1 : band.burst_count.load());
        if (!is_published_) {
            burst.start_index = burst_start_index_;
            burst.ring_offset = band.sample_count;
            burst.random_key = make_random_key(is_growing);
        }
        burst.length = burst_length_;
        burst.is_growing = is_growing;
        if (!is_published_) band.burst_count++;
        is_published_ = true;
    }

    const Tuning &tuning_;
    int64_t write_index_ = 0;  // The time of the next sample.
    int64_t burst_start_index_ = 0;
    int64_t burst_length_ = 0;  // 0 between bursts.
    int64_t pending_zero_count_ = 0;  // Zeros since the last nonzero sample, not yet appended.
    bool is_published_ = false;
    std::map<int64_t, int64_t> burst_counts_;  // By length class.
    std::atomic<bool> must_reset_counts_ = false;
};

}  // namespace virtual_radio
