// Written by tools/fit_polynomials.py. Constant terms come first.
#pragma once

#include <array>

// clang-format off
namespace stride0::coefficients {

// expm1(r) = r + r^2 P(r); error 2.1e-08
constexpr std::array exp_single = {
    0x1.ffffff73368f0p-2, 0x1.5554dcc9ec621p-3, 0x1.55563d2e97c3bp-5, 0x1.120bb50ef0f63p-7,
    0x1.6be210b38c922p-10,
};

// expm1(r) = r + r^2 P(r); error 4.6e-19
constexpr std::array exp_double = {
    0x1.0000000000000p-1, 0x1.5555555555557p-3, 0x1.5555555555549p-5, 0x1.11111111100cap-7,
    0x1.6c16c16c1c94ep-10, 0x1.a01a01abf2aacp-13, 0x1.a01a01819ba40p-16, 0x1.71de020d8ea55p-19,
    0x1.27e533c2a846fp-22, 0x1.af4e37fd4039cp-26, 0x1.1ee03815a546ap-29,
};

// 2 atanh(s) = 2s + s z P(z), z = s^2; error 8.1e-10
constexpr std::array log_single = {
    0x1.55557a428f6c8p-1, 0x1.995e9b25f69a9p-2, 0x1.31e677f5173dbp-2,
};

// 2 atanh(s) = 2s + s z P(z), z = s^2; error 1.2e-18
constexpr std::array log_double = {
    0x1.5555555555593p-1, 0x1.999999997fb32p-2, 0x1.249249421797bp-2, 0x1.c71c51e802e1bp-3,
    0x1.74664629beb5ep-3, 0x1.39a0f551d46c5p-3, 0x1.2f0d8b47e4a76p-3,
};

// 2 atanh(s) = 2s + 2s z / 3 + s z^2 P(z), z = s^2; error 8.5e-12
constexpr std::array log_precise_single = {
    0x1.999a000910a58p-2, 0x1.245277bffd2c7p-2, 0x1.dfa346b0214d5p-3,
};

// 2 atanh(s) = 2s + 2s z / 3 + s z^2 P(z), z = s^2; error 1.1e-20
constexpr std::array log_precise_double = {
    0x1.9999999999b33p-2, 0x1.24924924577f8p-2, 0x1.c71c722de4392p-3, 0x1.745ce9b68e660p-3,
    0x1.3b1ef468308d8p-3, 0x1.0f7f2039ec53cp-3, 0x1.0e4a3310ec958p-3,
};

// tanh(r) = r + r z P(z), z = r^2; error 1.6e-10
constexpr std::array tanh_single = {
    -0x1.55554e3633c99p-2, 0x1.1105cb47c7e18p-3, -0x1.aff012d49c8e5p-5,
};

// tanh(r) = r + r z P(z), z = r^2; error 1.2e-20
constexpr std::array tanh_double = {
    -0x1.5555555555555p-2, 0x1.1111111110d17p-3, -0x1.ba1ba1b8fd8fcp-5, 0x1.664f4751c7550p-6,
    -0x1.226d8754eeb4ep-7, 0x1.d66673fae76bbp-9, -0x1.6bbedfcaab9eep-10,
};

// sin(r) = r + r z P(z), z = r^2, r <= 1.67; error 5.1e-11
constexpr std::array sine_single = {
    -0x1.5555553b19944p-3, 0x1.111109290acb7p-7, -0x1.a016de0092a65p-13, 0x1.7151843b9a915p-19,
    -0x1.97ca6301a5fe1p-26,
};

// sin(r) = r + r z P(z), z = r^2, r <= 1.57; error 2.8e-19
constexpr std::array sine_double = {
    -0x1.5555555555555p-3, 0x1.11111111110c0p-7, -0x1.a01a01a01480ep-13, 0x1.71de3a5282fe3p-19,
    -0x1.ae6454c9182eap-26, 0x1.6123ca950f86fp-33, -0x1.ae42f63ef4aefp-41, 0x1.8825686aeb397p-49,
};

// sin(r) = r + r z P(z), z = r^2, r <= 0.81; error 4.6e-09
constexpr std::array short_sine_single = {
    -0x1.5555427fe3fa7p-3, 0x1.11062fe60e4ecp-7, -0x1.98e9c2e222a2fp-13,
};

// sin(r) = r + r z P(z), z = r^2, r <= 0.79; error 3.7e-18
constexpr std::array short_sine_double = {
    -0x1.5555555555548p-3, 0x1.111111110f77dp-7, -0x1.a01a019bf3225p-13, 0x1.71de355e23504p-19,
    -0x1.ae5e52bf52aa5p-26, 0x1.5d8d7cb760b2fp-33,
};

// cos(r) = 1 + z P(z), z = r^2, r <= 0.81; error 8.3e-11
constexpr std::array short_cosine_single = {
    -0x1.ffffffbf780a5p-2, 0x1.555538545bd0fp-5, -0x1.6c06593322fcap-10, 0x1.98b8f45e1fcd5p-16,
};

// cos(r) = 1 + z P(z), z = r^2, r <= 0.79; error 4.0e-20
constexpr std::array short_cosine_double = {
    -0x1.0000000000000p-1, 0x1.5555555555539p-5, -0x1.6c16c16c13b05p-10, 0x1.a01a019b2077dp-16,
    -0x1.27e4f722ee6acp-22, 0x1.1ee9675403ab3p-29, -0x1.8f728d619893ep-37,
};

// f(s) = s + s z P(z), z = s^2, s <= 0.5; error 5.0e-09
constexpr std::array arcsine_single = {
    0x1.5555ca733c3c4p-3, 0x1.33014eb045175p-4, 0x1.748c5cb64d592p-5, 0x1.8ba2a6d28d361p-6,
    0x1.59da83a8007fbp-5,
};

// f(s) = s + s z P(z), z = s^2, s <= 0.5; error 1.5e-17
constexpr std::array arcsine_double = {
    0x1.5555555555387p-3, 0x1.333333336f8c9p-4, 0x1.6db6db41d1c6dp-5, 0x1.f1c72c6ddc68bp-6,
    0x1.6e89ef6e9bdf6p-6, 0x1.1c6c2850874d6p-6, 0x1.c6f873e56f05fp-7, 0x1.8ee4df736c84bp-7,
    0x1.aab1f78065ef0p-8, 0x1.40b2ec1e66f8bp-6, -0x1.0af64c931e7fcp-6, 0x1.05cecdc60cff8p-5,
};

// f(s) = s + s z P(z), z = s^2, s <= 0.5; error 5.1e-09
constexpr std::array arctangent_single = {
    -0x1.5555147d3ef54p-2, 0x1.997bd20f6fe4dp-3, -0x1.2253cadc9e0b8p-3, 0x1.a05fca6e04054p-4,
    -0x1.a52f3cb7d8cfbp-5,
};

// f(s) = s + s z P(z), z = s^2, s <= 0.5; error 3.9e-18
constexpr std::array arctangent_double = {
    -0x1.5555555555518p-2, 0x1.99999999914cdp-3, -0x1.249249216fb23p-3, 0x1.c71c70967e0a7p-4,
    -0x1.745cf54d74043p-4, 0x1.3b114538352ffp-4, -0x1.10f366e209668p-4, 0x1.dfed0d9f5813bp-5,
    -0x1.a3a781aa97cabp-5, 0x1.571e167980294p-5, -0x1.c1fb47f9a6ac5p-6, 0x1.4c295666e8f9fp-7,
};

// erf(x) = x + x P(x^2), x <= 0.875; error 8.5e-09
constexpr std::array erf_near_zero = {
    0x1.06eba6d74fa0bp-3, -0x1.81270b56814abp-2, 0x1.ce211e6a43701p-4, -0x1.b6f38a7c3798fp-6,
    0x1.49c9ff2291edcp-8, -0x1.453ab3a04493fp-11,
};

// erf(x) = x + x P(x^2), x <= 1; error 7.3e-18
constexpr std::array erf_double_near_zero = {
    0x1.06eba8214db68p-3, -0x1.812746b0379bdp-2, 0x1.ce2f21a040d15p-4, -0x1.b82ce311fa928p-6,
    0x1.565bccf92b0c6p-8, -0x1.c02db03dd2e37p-11, 0x1.f9a2baa8ae20cp-14, -0x1.f4ca4d6b652fap-17,
    0x1.b97fd3bbbb2ecp-20, -0x1.5c072663115fap-23, 0x1.d71b0c3c1d900p-27, -0x1.abae42f0b2a13p-31,
};

// erfc(0.875 + t) = P(t)^4, t <= 3.125; error 1.5e-08
constexpr std::array erf_tail = {
    0x1.5d042a1abebb9p-1, -0x1.a8182d438418fp-2, -0x1.ec4fb3a1d04b8p-7, 0x1.a9a95517f93d1p-5,
    -0x1.68a050a9024aep-12, -0x1.90c89212777d0p-8, 0x1.1e90ed85d5fe6p-10, 0x1.beec92e6faa24p-14,
    -0x1.0c2fcc5c2597fp-15,
};

// erfc(1 + t) = exp(P(t)), t <= 5; error 4.2e-18
constexpr std::array erf_double_tail = {
    -0x1.d97fbf27aa2a1p+0, -0x1.51c9b0006c227p+1, -0x1.afabc11a2a443p-1, -0x1.5477f09abf691p-5,
    0x1.48c9d3b04c0d7p-7, -0x1.033f5f5c0e050p-9, 0x1.f1b1c7983e01dp-13, 0x1.b90933d0a17eep-16,
    -0x1.c802bc9dabfd0p-16, 0x1.4387299ddc67bp-17, -0x1.1984a7de648e5p-19, 0x1.777ea57eb0aa9p-23,
    0x1.4c6f71ab234b5p-24, -0x1.6e906c76cc822p-25, 0x1.93d0dd3bf4f60p-27, -0x1.2291e0ba2773fp-29,
    0x1.12a7bbb47f878p-32, -0x1.36c5c71bd1f6dp-36, 0x1.3f24c7c13e488p-41,
};

// erfc(x) = exp(-x^2) t P(t), t = 2 / (2 + x), x <= 10.5; error 2.2e-08
constexpr std::array erfc_single = {
    0x1.20d6621f0bb7fp-2, 0x1.2192f4ebfdc73p-2, 0x1.ea05c03bcb3d2p-3, 0x1.c79106384d875p-3,
    -0x1.6c05ba66354f9p-4, 0x1.9c89a8ec34c1ap-2, -0x1.4b475896f436bp-1, 0x1.a4faecefe8488p-2,
    -0x1.d8f08fa2192d0p-4, 0x1.625e42bd793d7p-7,
};

// erfc(x) = exp(-x^2) (1 + P(q)) / (1 + 2x), q = (x - 4) / (x + 4), 0.5 <= x <= 28; error 3.6e-17
constexpr std::array erfc_double = {
    0x1.dd2c8b74febf7p-3, -0x1.1df1ad154a270p-3, 0x1.f7f5df66fc7d5p-7, 0x1.16ecefcfa35cap-4,
    -0x1.9ddb23c3e14c0p-4, 0x1.7fee004e57ebbp-4, -0x1.0fb06dff04e26p-4, 0x1.3079eded2b84ep-5,
    -0x1.0962386103352p-6, 0x1.49c6754a141b0p-8, -0x1.8d4ab9e508a20p-11, -0x1.a1e11f72e784bp-13,
    0x1.3be26b3a2957cp-13, -0x1.9920433a5e768p-16, -0x1.78e46c9bad048p-17, 0x1.7d1d2242b0ef5p-18,
    0x1.4e1b69bd10a80p-22, -0x1.a3adff8d056adp-21, 0x1.eaed613a9424ap-25, 0x1.3e42caaa54aeap-24,
    -0x1.2995d27681275p-27,
};

// erfinv(y) = y P(w - 2.5), w = -log(1 - y^2); error 5.6e-09
constexpr std::array erf_inv_middle = {
    0x1.805c5d2006068p+0, 0x1.f91e8ad73db92p-3, -0x1.11c4eb95b5987p-8, -0x1.48661595d647bp-10,
    0x1.c9e6c6a5d41b4p-13, -0x1.4d15ab1be9eedp-18, -0x1.d0c196a3c6c9cp-19, 0x1.f48c03a07b1d2p-22,
    0x1.8f21cdcf64452p-26, -0x1.2e0eef855f222p-27,
};

// erfinv(y) = y P(sqrt(w) - 3), w = -log(1 - y^2); error 5.8e-09
constexpr std::array erf_inv_tails = {
    0x1.6a9efbcf0997cp+1, 0x1.006dc742ae971p+0, 0x1.35845c062589dp-7, -0x1.f4a7a448b8ea7p-8,
    0x1.746f85ec1281ep-8, -0x1.d62765983cc5cp-9, 0x1.8856a390c1249p-10, -0x1.42c57fa34b5ecp-14,
    -0x1.4f024e9c59511p-12, 0x1.0f8a89015d480p-13,
};

// lgamma(2 + t) = (1 - gamma) t + t^2 P(t), |t| <= 0.5; error 7.0e-09
constexpr std::array lgamma_single = {
    0x1.4a34cc0fa7691p-2, -0x1.13dffe3e31be5p-4, 0x1.5133fd2084799p-6, -0x1.e40e42125d3cep-8,
    0x1.79bd865fb7d98p-9, -0x1.36e8924520f69p-10, 0x1.274eb1afe9b0ep-11, -0x1.0a3d7b5c7ad53p-12,
};

// lgamma(2 + t) = (1 - gamma) t + t^2 P(t), |t| <= 0.5; error 3.8e-18
constexpr std::array lgamma_double = {
    0x1.4a34cc4a60fa6p-2, -0x1.13e001a557608p-4, 0x1.51322ac7d832fp-6, -0x1.e404fc218e632p-8,
    0x1.7add6eadfd6fcp-9, -0x1.38ac5c2cf5368p-10, 0x1.0b36af591ec4dp-11, -0x1.d3fd4b8f7ed60p-13,
    0x1.a127cdbb08b81p-14, -0x1.78de95904d956p-15, 0x1.5808a995896d5p-16, -0x1.3cb41a6ebf32ep-17,
    0x1.26214678f49d5p-18, -0x1.1273c63c3afcep-19, 0x1.f030c3a648db2p-21, -0x1.ce26e7f54f666p-22,
    0x1.2713d6807fe7ap-22, -0x1.2029d6e8234a2p-23,
};

// lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x, x >= 8; error 3.7e-10
constexpr std::array stirling_single = {
    0x1.55554ef16ec20p-4, -0x1.6a7b6d11e94a2p-9,
};

// lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x, x >= 8; error 4.7e-17
constexpr std::array stirling_double = {
    0x1.555555555547dp-4, -0x1.6c16c156b8907p-9, 0x1.a01954ca023f3p-11, -0x1.37989b346bc5fp-11,
    0x1.952c47c7000f7p-11,
};

// their sum is pi
constexpr std::array pi_single = {
    0x1.921fb60000000p+1, -0x1.777a5c0000000p-24, -0x1.ee59da0000000p-49,
};

// their sum is pi
constexpr std::array pi_double = {
    0x1.921fb54442d18p+1, 0x1.1a62633145c07p-53, -0x1.f1976b7ed8fbcp-109,
};

}  // namespace stride0::coefficients
