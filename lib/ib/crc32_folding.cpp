// CRC-32 by carry-less multiplication (Gopal et al., "Fast CRC Computation for Generic Polynomials Using PCLMULQDQ").
//
// Multiplying 8 bytes by x^n modulo the polynomial moves them n bits further into the message without changing its
// CRC, where they can be added to the data that stands there. The message is folded so in steps of 64 bytes. That sum
// and the bytes left over are then moved straight to the message's end, by factors from a table, so that no length
// takes a branch. What stands there is reduced to 32 bits.
#include "lib/ib/crc32.hpp"

#ifdef __x86_64__

#include <immintrin.h>

#include <algorithm>
#include <utility>

#define NARROW gnu::target("pclmul,sse4.1")
#define WIDE gnu::target("pclmul,vpclmulqdq,avx2")

namespace isthmus {
namespace {

constexpr std::size_t lane_size = 16;
constexpr std::size_t step_size = 4 * lane_size;

// Bit-reflected, like the data.
constexpr std::int64_t polynomial = 0x1db710641;
constexpr auto barrett_quotient = static_cast<std::int64_t>(0xb4e5b025f7011641);  // x^96 divided by the polynomial

/// x^exponent modulo the polynomial, shifted to make up for the bit that a reflected product loses.
consteval std::int64_t power_of_x(unsigned exponent) {
    std::int64_t value = 0x80000000;
    for (; exponent != 0; --exponent) {
        value = (value >> 1) ^ ((value & 1) != 0 ? polynomial >> 1 : 0);
    }
    return value << 1;
}

using Factors = std::array<std::int64_t, step_size / 8>;  // one for each word of a step

template <unsigned bytes>
constexpr std::array<std::int64_t, 2> moved_by{power_of_x(8 * bytes + 32), power_of_x(8 * bytes - 32)};

/// By the number of bytes that follow a step.
alignas(64) constexpr auto to_the_end = []() consteval {
    std::array<std::int64_t, 2 * step_size> by_distance{};
    for (std::size_t bytes = 0; bytes < by_distance.size(); ++bytes) {
        by_distance[bytes] = power_of_x(8 * bytes + 32);
    }
    std::array<Factors, step_size> table{};
    for (std::size_t rest = 0; rest < table.size(); ++rest) {
        for (std::size_t word = 0; word < step_size / 8; ++word) {
            table[rest][word] = by_distance[rest + step_size - 8 * (word + 1)];
        }
    }
    return table;
}();

/// The step that begins at n keeps the last n bytes of another.
alignas(64) constexpr auto keep_last = [] {
    std::array<std::uint8_t, 2 * step_size> table{};
    std::fill(table.begin() + step_size, table.end(), 0xff);
    return table;
}();

[[NARROW, gnu::always_inline]] inline __m128i load_lane(const void* from) {
    return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

[[NARROW, gnu::always_inline]] inline __m128i fold(__m128i lane, __m128i by) {
    return _mm_clmulepi64_si128(lane, by, 0x00) ^ _mm_clmulepi64_si128(lane, by, 0x11);
}

[[WIDE, gnu::always_inline]] inline __m256i load_pair(const void* from) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

[[WIDE, gnu::always_inline]] inline __m256i fold(__m256i pair, __m256i by) {
    return _mm256_clmulepi64_epi128(pair, by, 0x00) ^ _mm256_clmulepi64_epi128(pair, by, 0x11);
}

/// Barrett's reduction, from 96 bits.
[[NARROW, gnu::always_inline]] inline std::uint32_t reduce(__m128i sum) {
    const __m128i barrett = _mm_set_epi64x(barrett_quotient, polynomial);
    const __m128i quotient = _mm_clmulepi64_si128(sum, barrett, 0x10);
    return _mm_extract_epi32(sum ^ _mm_clmulepi64_si128(quotient, barrett, 0x00), 2);
}

[[NARROW]] inline std::uint32_t fold_narrow(std::uint32_t state, Bytes data, const CrcMask& mask) {
    const std::uint8_t* const last = data.data() + data.size() - step_size;
    __m128i lanes[4];  // NOLINT(modernize-avoid-c-arrays): a template would lose the vector's alignment
    for (std::size_t i = 0; i < 4; ++i) {
        lanes[i] = load_lane(&data[i * lane_size]) | load_lane(&mask[i * lane_size]);
    }
    lanes[0] ^= _mm_cvtsi32_si128(static_cast<int>(state));
    for (const std::uint8_t* next = data.data() + step_size; next <= last; next += step_size) {
        for (std::size_t i = 0; i < 4; ++i) {
            lanes[i] = fold(lanes[i], load_lane(&moved_by<step_size>)) ^ load_lane(next + i * lane_size);
        }
    }
    const std::size_t rest = data.size() % step_size;
    __m128i sum{};
    for (std::size_t i = 0; i < 4; ++i) {
        const __m128i left_over = load_lane(last + i * lane_size) & load_lane(&keep_last[rest + i * lane_size]);
        sum ^= fold(lanes[i], load_lane(&to_the_end[rest][2 * i])) ^ fold(left_over, load_lane(&to_the_end[0][2 * i]));
    }
    return reduce(sum);
}

// The multiplier is the bottleneck, and some bytes need none (Russell, "Chorba: A novel CRC32 implementation").
// x^300 + x^155 + x^117 + x^89 + 1 is a multiple of the polynomial, and so is its eighth power. A byte can therefore be
// taken out of a message and added to those that stand these distances behind it.
constexpr std::array scatter_distances{300 - 155, 300 - 117, 300 - 89, 300};
static_assert((power_of_x(300) ^ power_of_x(155) ^ power_of_x(117) ^ power_of_x(89) ^ power_of_x(0)) == 0);

// A stretch begins with bytes that are scattered, and goes on for as many steps as they reach.
constexpr int pair_size = 2 * lane_size;
constexpr int scattered_size = 128;
constexpr int stretch_size = 448;
static_assert(scattered_size <= scatter_distances.front() && scattered_size + scatter_distances.back() <= stretch_size);

/// Marks the scattered bytes, from one pair before a stretch begins.
constexpr auto is_scattered = [] {
    std::array<std::uint8_t, pair_size + scattered_size + pair_size> table{};
    std::fill_n(table.begin() + pair_size, scattered_size, 0xff);
    return table;
}();

/// The scattered ones among the bytes of the pair at `offset`.
template <int offset>
[[WIDE, gnu::always_inline]] inline __m256i scattered(const std::uint8_t* stretch) {
    if constexpr (offset <= -pair_size || offset >= scattered_size) {
        return _mm256_setzero_si256();
    } else if constexpr (offset >= 0 && offset + pair_size <= scattered_size) {
        return load_pair(stretch + offset);
    } else {
        return load_pair(stretch + offset) & load_pair(&is_scattered[pair_size + offset]);
    }
}

/// The pair at `offset`, with the bytes that land on it.
template <int offset, std::size_t... each>
[[WIDE, gnu::always_inline]] inline __m256i gather(const std::uint8_t* stretch, std::index_sequence<each...> /*all*/) {
    __m256i pair = (load_pair(stretch + offset) ^ ... ^ scattered<offset - scatter_distances[each]>(stretch));
    asm("" : "+x"(pair));  // or the compiler adds the terms to the product one by one, while the next product waits
    return pair;
}

/// Folds in the steps of a stretch from `offset` on.
template <int offset = scattered_size>
[[WIDE, gnu::always_inline]] inline void fold_stretch(__m256i& first, __m256i& second, const std::uint8_t* stretch) {
    constexpr std::make_index_sequence<scatter_distances.size()> all;
    constexpr unsigned distance = offset == scattered_size ? scattered_size + step_size : step_size;
    const __m256i by = _mm256_broadcastsi128_si256(load_lane(&moved_by<distance>));
    first = fold(first, by) ^ gather<offset>(stretch, all);
    second = fold(second, by) ^ gather<offset + pair_size>(stretch, all);
    if constexpr (offset + step_size < stretch_size) {
        fold_stretch<offset + step_size>(first, second, stretch);
    }
}

/// Like fold_narrow(), with two lanes in each register.
[[WIDE]] inline std::uint32_t fold_wide(std::uint32_t state, Bytes data, const CrcMask& mask) {
    const std::uint8_t* const last = data.data() + data.size() - step_size;
    __m256i first = (load_pair(data.data()) | load_pair(mask.data())) ^
                    _mm256_zextsi128_si256(_mm_cvtsi32_si128(static_cast<int>(state)));
    __m256i second = load_pair(&data[pair_size]) | load_pair(&mask[pair_size]);
    const __m256i one_step = _mm256_broadcastsi128_si256(load_lane(&moved_by<step_size>));
    const std::uint8_t* next = data.data() + step_size;
    for (; last + step_size - next >= stretch_size; next += stretch_size) {
        fold_stretch(first, second, next);
    }
    for (; next <= last; next += step_size) {
        first = fold(first, one_step) ^ load_pair(next);
        second = fold(second, one_step) ^ load_pair(next + pair_size);
    }
    const std::size_t rest = data.size() % step_size;
    const __m256i sum =
        fold(first, load_pair(to_the_end[rest].data())) ^ fold(second, load_pair(&to_the_end[rest][4])) ^
        fold(load_pair(last) & load_pair(&keep_last[rest]), load_pair(to_the_end[0].data())) ^
        fold(load_pair(last + pair_size) & load_pair(&keep_last[rest + pair_size]), load_pair(&to_the_end[0][4]));
    return reduce(_mm256_castsi256_si128(sum) ^ _mm256_extracti128_si256(sum, 1));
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
