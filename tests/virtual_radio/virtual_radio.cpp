// A SoapySDR module that carries samples between processes through shared memory, paced by the virtual clock.
//
// It registers two drivers:
//   "virtual"  is full duplex with a 12-bit converter. gr-uhd opens it as a USRP, through uhd-soapysdr.
//   "hackrf"   imitates SoapyHackRF: whole buffers only, a long queue, and 8-bit samples that wrap around.
//
// The virtual clock (clock.py) pauses for a busy host, so a slow host causes no overflow or underflow. Tests inject
// them with the parameters overflow_sample and underflow_sample.
#include "receiver.h"
#include "shared_state.h"
#include "transmitter.h"

#include <SoapySDR/Constants.h>
#include <SoapySDR/Device.hpp>
#include <SoapySDR/Errors.hpp>
#include <SoapySDR/Formats.hpp>
#include <SoapySDR/Registry.hpp>

namespace virtual_radio {
namespace {

using SoapySDR::Kwargs;
using SoapySDR::KwargsList;
using SoapySDR::Range;
using SoapySDR::RangeList;
using SoapySDR::Stream;
using Names = std::vector<std::string>;

constexpr int TX = SOAPY_SDR_TX;
constexpr int RX = SOAPY_SDR_RX;
// A receiver overflows if it is not read for this long.
constexpr double RX_BUFFER_S = 3;
// The value of overflow_sample and underflow_sample while no fault is pending.
constexpr double NO_FAULT = -1;

// Returns whether the fault at fault_sample is due at stream_position. If so, clears it, so that it occurs once.
bool consume_fault(double &fault_sample, int64_t stream_position) {
    if (fault_sample == NO_FAULT || stream_position < fault_sample) return false;
    fault_sample = NO_FAULT;
    return true;
}

// Shortens a transfer of `count` samples so that it ends where a pending fault is due.
int64_t limit_to_fault(int64_t count, double fault_sample, int64_t stream_position) {
    return fault_sample > stream_position ? std::min<int64_t>(count, std::ceil(fault_sample) - stream_position) : count;
}

// What both drivers have in common. Each has one channel.
class Radio : public SoapySDR::Device {
  public:
    explicit Radio(float adc_full_scale) : transmitter_(tunings_[TX]), receiver_(tunings_[RX], adc_full_scale) {}

    std::string getHardwareKey() const override { return getDriverKey(); }
    size_t getNumChannels(int) const override { return 1; }
    Names getStreamFormats(int, size_t) const override { return {SOAPY_SDR_CF32}; }

    // The cable is on the last port that listAntennas gives, which is also the default.
    void setAntenna(int direction, size_t, const std::string &name) override { antennas_[direction] = name; }
    std::string getAntenna(int direction, size_t) const override {
        return antennas_[direction].empty() ? listAntennas(direction, 0).back() : antennas_[direction];
    }

    // As on a B2xx, only this call selects the clock, and no device argument does. A shared clock has no error.
    Names listClockSources() const override { return {"internal", "external"}; }
    void setClockSource(const std::string &name) override {
        if (name != "internal" && name != "external") throw std::runtime_error("unknown clock source " + name);
        if (name == "external") get_main_band().ppm = 0;
    }

    // The analog filter is wide open until it is set.
    RangeList getBandwidthRange(int, size_t) const override { return {{1.5e6, 28e6}}; }
    void setBandwidth(int direction, size_t, double bandwidth_hz) override {
        bandwidths_hz_[direction] = bandwidth_hz;
        if (direction == TX) get_band(TX).tx_bandwidth_hz = bandwidth_hz;
    }
    double getBandwidth(int direction, size_t) const override { return bandwidths_hz_[direction]; }

    void setGain(int direction, size_t, const std::string &stage, double gain_db) override {
        stage_gains_db_[direction][stage] = gain_db;
        double total_db = 0;
        for (const auto &[name, stage_gain_db] : stage_gains_db_[direction]) total_db += stage_gain_db;
        tunings_[direction].gain_db = total_db;
        if (direction != TX) return;
        get_band(TX).tx_gain_db = total_db;
        if (stage == "AMP") get_band(TX).tx_amplifier_db = gain_db;
        transmitter_.reset_burst_counts();
    }
    double getGain(int direction, size_t, const std::string &stage) const override {
        return stage_gains_db_[direction].count(stage) ? stage_gains_db_[direction].at(stage) : 0;
    }

    Names listFrequencies(int, size_t) const override { return {"RF"}; }
    RangeList getFrequencyRange(int, size_t, const std::string &) const override { return {{70e6, 6e9}}; }
    void setFrequency(int direction, size_t, const std::string &, double freq_hz, const Kwargs &) override {
        tunings_[direction].freq_hz = freq_hz;
        tunings_[direction].band = &select_band(freq_hz);
        if (direction == TX) get_band(TX).tx_freq = freq_hz;
    }
    double getFrequency(int direction, size_t, const std::string &) const override {
        return tunings_[direction].freq_hz;
    }

    // With a master clock, as on an N3xx, any rate is accepted and rounded to one that divides the clock.
    RangeList getSampleRateRange(int, size_t) const override {
        if (get_main_band().master_clock_hz) return {{1e6, 8e6}};
        return {{2e6, 2e6}, {4e6, 4e6}, {8e6, 8e6}};
    }
    void setSampleRate(int direction, size_t, double rate_hz) override {
        const double clock_hz = get_main_band().master_clock_hz;
        tunings_[direction].sample_rate_hz = clock_hz ? clock_hz / std::round(clock_hz / rate_hz) : rate_hz;
    }
    double getSampleRate(int direction, size_t) const override { return tunings_[direction].sample_rate_hz; }

    // A stream's handle is the address of its Tuning.
    Stream *setupStream(int direction, const std::string &, const std::vector<size_t> &, const Kwargs &) override {
        if (direction == TX) get_band(TX).tx_stream_count++;
        return reinterpret_cast<Stream *>(&tunings_[direction]);
    }

    int activateStream(Stream *stream, int, long long, size_t) override {
        if (is_tx_stream(stream)) {
            written_count_ = 0;
        } else {
            read_count_ = 0;
            receiver_.skip_to_current_time();
            is_receiving_ = true;
        }
        return 0;
    }

    int deactivateStream(Stream *stream, int, long long) override {
        if (is_tx_stream(stream)) stop_transmitting();
        else is_receiving_ = false;
        return 0;
    }

    int readStream(Stream *stream, void *const *buffers, size_t capacity, int &flags, long long &, long) override {
        flags = 0;
        if (!is_receiving_) return SOAPY_SDR_TIMEOUT;
        Band &band = get_band(RX);
        const bool is_injected = consume_fault(band.overflow_sample, read_count_);
        if (is_injected) sleep_for(band.overflow_s);
        if (is_injected || receiver_.update_lag_s() > RX_BUFFER_S) {
            receiver_.skip_to_current_time();
            return SOAPY_SDR_OVERFLOW;
        }
        const int64_t count = limit_to_fault(std::min(capacity, getStreamMTU(stream)), band.overflow_sample, read_count_);
        const bool is_connected = getAntenna(RX, 0) == listAntennas(RX, 0).back();
        const bool has_aliasing = getBandwidth(RX, 0) > 2 * tunings_[RX].sample_rate_hz;
        receiver_.read(static_cast<Sample *>(buffers[0]), count, is_connected, has_aliasing);
        read_count_ += count;
        return count;
    }

  protected:
    virtual void stop_transmitting() { transmitter_.end_burst(); }
    Band &get_band(int direction) const { return *tunings_[direction].band; }

    Tuning tunings_[2];  // By direction, like the other arrays.
    Transmitter transmitter_;
    std::atomic<int64_t> written_count_ = 0;  // Samples since the TX stream was activated.

  private:
    bool is_tx_stream(const Stream *stream) const { return static_cast<const void *>(stream) == &tunings_[TX]; }

    Receiver receiver_;
    int64_t read_count_ = 0;  // Samples since the RX stream was activated.
    std::atomic<bool> is_receiving_ = false;
    std::map<std::string, double> stage_gains_db_[2];
    double bandwidths_hz_[2] = {28e6, 28e6};
    std::string antennas_[2];
};

class FullDuplexRadio : public Radio {
  public:
    FullDuplexRadio() : Radio(2047) {}

    std::string getDriverKey() const override { return "virtual"; }
    bool getFullDuplex(int, size_t) const override { return true; }
    size_t getStreamMTU(Stream *) const override { return 16384; }
    Names listAntennas(int direction, size_t) const override {
        return direction == TX ? Names{"TX/RX"} : Names{"TX/RX", "RX2"};
    }

    Names listGains(int, size_t) const override { return {"PGA"}; }
    // As on a bladeRF 2, the receiver's gain range depends on the frequency.
    Range getGainRange(int direction, size_t, const std::string &) const override {
        if (direction == TX) return {0, 47, 0.25};
        return {0, tunings_[RX].freq_hz < 4e9 ? 76.0 : 62.0, 0.25};
    }
    void setFrequency(int direction, size_t, const std::string &name, double freq_hz, const Kwargs &options) override {
        Radio::setFrequency(direction, 0, name, freq_hz, options);
        const double max_gain_db = getGainRange(direction, 0, "PGA").maximum();
        setGain(direction, 0, "PGA", std::min(getGain(direction, 0, "PGA"), max_gain_db));
    }

    int writeStream(Stream *, const void *const *buffers, size_t offered_count, int &flags, long long, long) override {
        const size_t count = std::min(offered_count, MAX_WRITE_SAMPLES);
        transmitter_.write(static_cast<const Sample *>(buffers[0]), count, TX_QUEUE_S * tunings_[TX].sample_rate_hz);
        if ((flags & SOAPY_SDR_END_BURST) && count == offered_count) transmitter_.end_burst();
        written_count_ += count;
        return count;
    }

    // Reports an injected underflow, which loses no samples. Without the sleep, gr-uhd's polling loop would spin.
    int readStreamStatus(Stream *, size_t &, int &, long long &, long timeout_us) override {
        std::this_thread::sleep_for(std::chrono::microseconds(timeout_us));
        return consume_fault(get_band(TX).underflow_sample, written_count_) ? SOAPY_SDR_UNDERFLOW : SOAPY_SDR_TIMEOUT;
    }

  private:
    static constexpr size_t MAX_WRITE_SAMPLES = 65536;
    static constexpr double TX_QUEUE_S = 0.1;
};

class Hackrf : public Radio {
  public:
    Hackrf() : Radio(FULL_SCALE) {}

    std::string getDriverKey() const override { return "HackRF"; }
    bool getFullDuplex(int, size_t) const override { return false; }
    size_t getStreamMTU(Stream *) const override { return BUFFER_SAMPLES; }
    Names listAntennas(int, size_t) const override { return {"TX/RX"}; }
    // The analog filter follows the sample rate.
    double getBandwidth(int direction, size_t) const override { return 0.75 * tunings_[direction].sample_rate_hz; }

    Names listGains(int direction, size_t) const override {
        return direction == TX ? Names{"VGA", "AMP"} : Names{"LNA", "AMP", "VGA"};
    }
    Range getGainRange(int direction, size_t, const std::string &stage) const override {
        if (stage == "AMP") return {0, 14, 14};
        if (stage == "LNA") return {0, 40, 8};
        return direction == TX ? Range(0, 47, 1) : Range(0, 62, 2);
    }

    int writeStream(Stream *, const void *const *buffers, size_t offered_count, int &, long long, long) override {
        Band &band = get_band(TX);
        if (consume_fault(band.underflow_sample, written_count_)) {
            transmitter_.wait_until_queue_is_empty();
            sleep_for(UNDERFLOW_S);
        }
        const int64_t fill_count = written_count_ % BUFFER_SAMPLES;
        const int64_t accepted_count = std::min<int64_t>(offered_count, BUFFER_SAMPLES - fill_count);
        const int64_t count = limit_to_fault(accepted_count, band.underflow_sample, written_count_);
        quantize(static_cast<const float *>(buffers[0]), reinterpret_cast<float *>(buffer_ + fill_count), count);
        written_count_ += count;
        if (fill_count + count == BUFFER_SAMPLES) {
            if (written_count_ <= CORRUPTED_BUFFER_COUNT * BUFFER_SAMPLES) std::fill_n(buffer_, BUFFER_SAMPLES, 0);
            transmitter_.write(buffer_, BUFFER_SAMPLES, (QUEUED_BUFFER_COUNT - 1) * BUFFER_SAMPLES);
        }
        return count;
    }

  private:
    static constexpr int FULL_SCALE = 127;
    static constexpr int64_t BUFFER_SAMPLES = 131072;
    // SoapyHackRF queues 15 buffers, and libhackrf 4 more.
    static constexpr int64_t QUEUED_BUFFER_COUNT = 15 + 4;
    // A real HackRF is reported to send its first buffers wrongly. Here they are zeroed.
    static constexpr int64_t CORRUPTED_BUFFER_COUNT = 4;
    // The duration of the gap that an injected underflow leaves.
    static constexpr double UNDERFLOW_S = 0.5;

    // The driver does not drain its queue on stopping.
    void stop_transmitting() override {
        transmitter_.end_burst();
        transmitter_.discard_queue();
    }

    // Casts `count` interleaved I/Q pairs to int8 without clamping, as the driver does, and counts those that wrap.
    void quantize(const float *input, float *output, int64_t count) {
        int wrapped_count = 0;
        for (int64_t n = 0; n < 2 * count; n += 2)
            wrapped_count += std::max(std::abs(input[n]), std::abs(input[n + 1])) > (FULL_SCALE + 1.0f) / FULL_SCALE;
        for (int64_t n = 0; n < 2 * count; n++) output[n] = int8_t(int(input[n] * FULL_SCALE)) / float(FULL_SCALE);
        get_band(TX).wrapped_sample_count += wrapped_count;
    }

    Sample buffer_[BUFFER_SAMPLES];
};

// Their serial numbers end in abc1, abc2 and so on.
KwargsList find_hackrfs(const Kwargs &query) {
    KwargsList matches;
    for (int number = 1; number <= get_main_band().hackrf_count; number++) {
        const std::string serial = std::string(28, '0') + "abc" + std::to_string(number);
        if (!query.count("serial") || query.at("serial") == serial) matches.push_back({{"serial", serial}});
    }
    return matches;
}

KwargsList find_full_duplex_radios(const Kwargs &) { return {{{"label", "virtual radio"}}}; }

template <typename Driver> SoapySDR::Device *make_device(const Kwargs &) { return new Driver(); }

SoapySDR::Registry hackrf_registration("hackrf", find_hackrfs, make_device<Hackrf>, SOAPY_SDR_ABI_VERSION);
SoapySDR::Registry full_duplex_registration(
    "virtual", find_full_duplex_radios, make_device<FullDuplexRadio>, SOAPY_SDR_ABI_VERSION);

}  // namespace
}  // namespace virtual_radio
