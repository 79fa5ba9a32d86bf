// Written by tools/fit_polynomials.py. Constant terms come first.
#pragma once

#include <array>

// clang-format off
namespace stride0::coefficients {

// expm1(r) = r + r^2 P(r); error 2.1e-08
constexpr std::array exp_single = {
    0x1.ffffff73368f0p-2,
    0x1.5554dcc9ec621p-3,
    0x1.55563d2e97c3bp-5,
    0x1.120bb50ef0f63p-7,
    0x1.6be210b38c922p-10,
};

// expm1(r) = r + r^2 P(r); error 4.6e-19
constexpr std::array exp_double = {
    0x1.0000000000000p-1,
    0x1.5555555555557p-3,
    0x1.5555555555549p-5,
    0x1.11111111100cap-7,
    0x1.6c16c16c1c94ep-10,
    0x1.a01a01abf2aacp-13,
    0x1.a01a01819ba40p-16,
    0x1.71de020d8ea55p-19,
    0x1.27e533c2a846fp-22,
    0x1.af4e37fd4039cp-26,
    0x1.1ee03815a546ap-29,
};

// 2 atanh(s) = 2s + s z P(z), z = s^2; error 8.1e-10
constexpr std::array log_single = {
    0x1.55557a428f6c8p-1,
    0x1.995e9b25f69a9p-2,
    0x1.31e677f5173dbp-2,
};

// 2 atanh(s) = 2s + s z P(z), z = s^2; error 4.8e-12
constexpr std::array log_for_power = {
    0x1.555554fd41a88p-1,
    0x1.999a7b3adec9bp-2,
    0x1.2438a89c8ffebp-2,
    0x1.e2fdcd4556e08p-3,
};

// 2 atanh(s) = 2s + s z P(z), z = s^2; error 1.2e-18
constexpr std::array log_double = {
    0x1.5555555555593p-1,
    0x1.999999997fb32p-2,
    0x1.249249421797bp-2,
    0x1.c71c51e802e1bp-3,
    0x1.74664629beb5ep-3,
    0x1.39a0f551d46c5p-3,
    0x1.2f0d8b47e4a76p-3,
};

// tanh(r) = r + r z P(z), z = r^2; error 1.6e-10
constexpr std::array tanh_single = {
    -0x1.55554e3633c99p-2,
    0x1.1105cb47c7e18p-3,
    -0x1.aff012d49c8e5p-5,
};

// tanh(r) = r + r z P(z), z = r^2; error 1.2e-20
constexpr std::array tanh_double = {
    -0x1.5555555555555p-2,
    0x1.1111111110d17p-3,
    -0x1.ba1ba1b8fd8fcp-5,
    0x1.664f4751c7550p-6,
    -0x1.226d8754eeb4ep-7,
    0x1.d66673fae76bbp-9,
    -0x1.6bbedfcaab9eep-10,
};

// sin(r) = r + r z P(z), z = r^2; error 2.4e-11
constexpr std::array sine = {
    -0x1.555555475716ap-3,
    0x1.11110c4502411p-7,
    -0x1.a017d7f222425p-13,
    0x1.7170478a4c0e5p-19,
    -0x1.9a636db11f027p-26,
};

// atan(q) = q P(q^2), q <= 1; error 1.5e-08
constexpr std::array arctangent = {
    0x1.ffffff7d1d1abp-1,
    -0x1.5554a6d7502c3p-2,
    0x1.9972e7028956fp-3,
    -0x1.22e3fdcf0e8a3p-3,
    0x1.b3da348b3c6e6p-4,
    -0x1.33601a3eec0e1p-4,
    0x1.5dba5be72ce3cp-5,
    -0x1.074478d9f190dp-6,
    0x1.758a0b8d69439p-9,
};

// erf(x) = x + x P(x^2), x <= 1; error 1.2e-09
constexpr std::array erf_near_zero = {
    0x1.06eba7f2444edp-3,
    -0x1.81273de929341p-2,
    0x1.ce2cf73bd6eb9p-4,
    -0x1.b7f90cd9dee25p-6,
    0x1.5405b0d584006p-8,
    -0x1.a3f6faf1ce82bp-11,
    0x1.496a2839a8732p-14,
};

// erfc(2.5 + t) = P(t), |t| <= 1.5; error 9.4e-09
constexpr std::array erf_tail = {
    0x1.aab886b26f4d9p-12,
    -0x1.1d7fe45ab0633p-9,
    0x1.64e34a6153bfcp-8,
    -0x1.11ab44bce9d44p-7,
    0x1.1a8c53f89c19ep-7,
    -0x1.906118fa10478p-8,
    0x1.6ea77b9189850p-9,
    -0x1.25a27d5bb8fcbp-11,
    -0x1.0f09a685f02d4p-12,
    0x1.1b8857b5ffe90p-12,
    -0x1.54d007271e4a4p-14,
    -0x1.28a5d23ce9772p-16,
    0x1.088a55e90e191p-16,
    -0x1.11752a0d6cc7ap-21,
    -0x1.e11969ac6d227p-21,
};

// erfc(x) = exp(-x^2) t P(t), t = 2 / (2 + x), x <= 10.5; error 2.2e-08
constexpr std::array erfc_scaled = {
    0x1.20d6621f0bb7fp-2,
    0x1.2192f4ebfdc73p-2,
    0x1.ea05c03bcb3d2p-3,
    0x1.c79106384d875p-3,
    -0x1.6c05ba66354f9p-4,
    0x1.9c89a8ec34c1ap-2,
    -0x1.4b475896f436bp-1,
    0x1.a4faecefe8488p-2,
    -0x1.d8f08fa2192d0p-4,
    0x1.625e42bd793d7p-7,
};

}  // namespace stride0::coefficients
