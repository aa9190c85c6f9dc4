// CRC-32 by carry-less multiplication (Gopal et al., "Fast CRC Computation for Generic Polynomials Using PCLMULQDQ").
//
// Multiplying 16 bytes by x^n modulo the polynomial moves them n bits further into the message without changing its
// CRC, where they can be added to the data that stands there. Four such lanes run side by side, and are then folded
// into one, which is reduced to 32 bits.
#include "lib/ib/crc32.hpp"

#ifdef __x86_64__

#include <immintrin.h>

#define NARROW gnu::target("pclmul,sse4.1")
#define WIDE gnu::target("pclmul,vpclmulqdq,avx2")

namespace isthmus {
namespace {

constexpr std::size_t lane_size = 16;
constexpr std::size_t step_size = 4 * lane_size;

// Bit-reflected, like the data.
constexpr std::int64_t polynomial = 0x1db710641;
constexpr std::int64_t barrett_quotient = 0x1f7011641;  // x^64 divided by the polynomial

/// x^exponent modulo the polynomial, shifted to make up for the bit that a reflected product loses.
consteval std::int64_t power_of_x(unsigned exponent) {
    std::int64_t value = 0x80000000;
    for (; exponent != 0; --exponent) {
        value = (value >> 1) ^ ((value & 1) != 0 ? polynomial >> 1 : 0);
    }
    return value << 1;
}

template <unsigned bytes>
[[NARROW, gnu::always_inline]] inline __m128i distance() {
    return _mm_set_epi64x(power_of_x(8 * bytes - 32), power_of_x(8 * bytes + 32));
}

[[NARROW, gnu::always_inline]] inline __m128i load_lane(const std::uint8_t* from) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
}

[[NARROW, gnu::always_inline]] inline __m128i fold(__m128i lane, __m128i by) {
    return _mm_clmulepi64_si128(lane, by, 0x00) ^ _mm_clmulepi64_si128(lane, by, 0x11);
}

[[WIDE, gnu::always_inline]] inline __m256i load_pair(const std::uint8_t* from) {
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
}

[[WIDE, gnu::always_inline]] inline __m256i fold(__m256i pair, __m128i by) {
    const __m256i twice = _mm256_broadcastsi128_si256(by);
    return _mm256_clmulepi64_epi128(pair, twice, 0x00) ^ _mm256_clmulepi64_epi128(pair, twice, 0x11);
}

/// For the byte shuffle: 16 of these shift a lane, and the negative ones give zeros.
constexpr auto shifts = [] {
    std::array<std::uint8_t, 3 * lane_size> table{};
    for (std::size_t i = 0; i < table.size(); ++i) {
        table[i] = i / lane_size == 1 ? i - lane_size : 0x80;
    }
    return table;
}();

/// Folds in the bytes from `next` to `end`, which have at least a lane's worth before them, and reduces.
[[NARROW, gnu::always_inline]] inline std::uint32_t finish(__m128i sum, const std::uint8_t* next,
                                                           const std::uint8_t* end) {
    const __m128i one_lane = distance<lane_size>();
    for (; next + lane_size <= end; next += lane_size) {
        sum = fold(sum, one_lane) ^ load_lane(next);
    }
    if (const std::size_t rest = end - next; rest != 0) {
        // The sum's first bytes are folded onto its others, which the message's last bytes follow.
        const __m128i down = load_lane(&shifts[lane_size + rest]);
        const __m128i last = _mm_blendv_epi8(_mm_shuffle_epi8(sum, down), load_lane(end - lane_size), down);
        sum = fold(_mm_shuffle_epi8(sum, load_lane(&shifts[rest])), one_lane) ^ last;
    }
    const __m128i low_word = _mm_set_epi32(0, 0, 0, -1);
    sum = _mm_clmulepi64_si128(sum, one_lane, 0x10) ^ _mm_srli_si128(sum, 8);
    sum = _mm_clmulepi64_si128(sum & low_word, _mm_set_epi64x(0, power_of_x(64)), 0x00) ^ _mm_srli_si128(sum, 4);
    const __m128i barrett = _mm_set_epi64x(barrett_quotient, polynomial);
    const __m128i quotient = _mm_clmulepi64_si128(sum & low_word, barrett, 0x10) & low_word;
    return _mm_extract_epi32(sum ^ _mm_clmulepi64_si128(quotient, barrett, 0x00), 1);
}

[[NARROW]] inline std::uint32_t fold_narrow(std::uint32_t state, Bytes data, const CrcMask& mask) {
    const std::uint8_t* next = data.data();
    const std::uint8_t* const end = next + data.size();
    __m128i lanes[4];  // NOLINT(modernize-avoid-c-arrays): a template would lose the vector's alignment
    for (std::size_t i = 0; i < 4; ++i) {
        lanes[i] = load_lane(next + i * lane_size) | load_lane(&mask[i * lane_size]);
    }
    lanes[0] ^= _mm_cvtsi32_si128(static_cast<int>(state));
    for (next += step_size; next + step_size <= end; next += step_size) {
        for (std::size_t i = 0; i < 4; ++i) {
            lanes[i] = fold(lanes[i], distance<step_size>()) ^ load_lane(next + i * lane_size);
        }
    }
    return finish(fold(lanes[0], distance<3 * lane_size>()) ^ fold(lanes[1], distance<2 * lane_size>()) ^
                      fold(lanes[2], distance<lane_size>()) ^ lanes[3],
                  next, end);
}

/// The same, with two lanes in each register.
[[WIDE]] inline std::uint32_t fold_wide(std::uint32_t state, Bytes data, const CrcMask& mask) {
    constexpr std::size_t pair_size = 2 * lane_size;
    const std::uint8_t* next = data.data();
    const std::uint8_t* const end = next + data.size();
    __m256i first = (load_pair(next) | load_pair(mask.data())) ^ _mm256_set_epi64x(0, 0, 0, state);
    __m256i second = load_pair(next + pair_size) | load_pair(&mask[pair_size]);
    for (next += step_size; next + step_size <= end; next += step_size) {
        first = fold(first, distance<step_size>()) ^ load_pair(next);
        second = fold(second, distance<step_size>()) ^ load_pair(next + pair_size);
    }
    __m256i pair = fold(first, distance<pair_size>()) ^ second;
    if (next + pair_size <= end) {
        pair = fold(pair, distance<pair_size>()) ^ load_pair(next);
        next += pair_size;
    }
    return finish(fold(_mm256_castsi256_si128(pair), distance<lane_size>()) ^ _mm256_extracti128_si256(pair, 1), next,
                  end);
}

template <auto fold_message>
void sum_each(std::span<CrcJob> jobs) {
    for (CrcJob& job : jobs) {
        if (job.size >= step_size) [[likely]] {
            job.state = fold_message(job.state, {job.data, job.size}, *job.mask);
        } else {
            sum_with_isal({&job, 1});
        }
    }
}

[[NARROW, gnu::flatten]] void sum_narrow(std::span<CrcJob> jobs) {
    sum_each<fold_narrow>(jobs);
}

[[WIDE, gnu::flatten]] void sum_wide(std::span<CrcJob> jobs) {
    sum_each<fold_wide>(jobs);
}

}  // namespace

std::vector<CrcKernel> folding_kernels() {
    __builtin_cpu_init();
    std::vector<CrcKernel> kernels;
    if (__builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("avx2")) {
        kernels.push_back({"vpclmulqdq", sum_wide});
    }
    if (__builtin_cpu_supports("pclmul") && __builtin_cpu_supports("sse4.1")) {
        kernels.push_back({"pclmulqdq", sum_narrow});
    }
    return kernels;
}

}  // namespace isthmus

#else

std::vector<isthmus::CrcKernel> isthmus::folding_kernels() {
    return {};
}

#endif
