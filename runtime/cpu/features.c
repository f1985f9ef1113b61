// Which instruction set extensions this processor and its operating system provide.
#include "runtime/cpu/features.h"

#include "runtime/base/text.h"

#include <string.h>

static bool is_word(const char *word, size_t length, const char *name) {
  return strlen(name) == length && memcmp(word, name, length) == 0;
}

#if defined(__x86_64__)
#include <cpuid.h>

static const char architecture[] = "x86-64";

enum { EAX, EBX, ECX, EDX };
// The registers that the system must save on a context switch, as bits of XCR0.
enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };

static const struct {
  const char *name;
  unsigned leaf;
  int word;
  unsigned bit, saved;
  unsigned subleaf;
} extensions[] = {
    {"sse3", 1, ECX, bit_SSE3, 0},
    {"ssse3", 1, ECX, bit_SSSE3, 0},
    {"sse4.1", 1, ECX, bit_SSE4_1, 0},
    {"sse4.2", 1, ECX, bit_SSE4_2, 0},
    {"popcnt", 1, ECX, bit_POPCNT, 0},
    {"movbe", 1, ECX, bit_MOVBE, 0},
    {"avx", 1, ECX, bit_AVX, SAVES_YMM},
    {"fma", 1, ECX, bit_FMA, SAVES_YMM},
    {"f16c", 1, ECX, bit_F16C, SAVES_YMM},
    {"lzcnt", 0x80000001, ECX, bit_LZCNT, 0},
    {"bmi", 7, EBX, bit_BMI, 0},
    {"bmi2", 7, EBX, bit_BMI2, 0},
    {"avx2", 7, EBX, bit_AVX2, SAVES_YMM},
    {"avx512f", 7, EBX, bit_AVX512F, SAVES_ZMM},
    {"avx512cd", 7, EBX, bit_AVX512CD, SAVES_ZMM},
    {"avx512dq", 7, EBX, bit_AVX512DQ, SAVES_ZMM},
    {"avx512bw", 7, EBX, bit_AVX512BW, SAVES_ZMM},
    {"avx512vl", 7, EBX, bit_AVX512VL, SAVES_ZMM},
    {"avx512vnni", 7, ECX, bit_AVX512VNNI, SAVES_ZMM},
    {"avx512bf16", 7, EAX, bit_AVX512BF16, SAVES_ZMM, 1},
    {"avxvnni", 7, EAX, bit_AVXVNNI, SAVES_YMM, 1},
};

static bool has_bit(unsigned leaf, unsigned subleaf, int word, unsigned bit) {
  unsigned words[4] = {0};
  return __get_cpuid_count(leaf, subleaf, &words[EAX], &words[EBX], &words[ECX], &words[EDX]) &&
         (words[word] & bit) != 0;
}

static unsigned saved_registers(void) {
  unsigned low = 0;
  unsigned high = 0;
  if (has_bit(1, 0, ECX, bit_OSXSAVE)) {
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  }
  return low;
}

static bool has_feature(const char *word, size_t length) {
  for (int i = 0; i < IRC_COUNT(extensions); i++) {
    if (is_word(word, length, extensions[i].name)) {
      unsigned saved = extensions[i].saved;
      return has_bit(extensions[i].leaf, extensions[i].subleaf, extensions[i].word,
                     extensions[i].bit) &&
             (saved == 0 || (saved_registers() & saved) == saved);
    }
  }
  return false;
}

#elif defined(__aarch64__)
#include <sys/auxv.h>

static const char architecture[] = "aarch64";

static bool has_feature(const char *word, size_t length) {
  unsigned long bit = is_word(word, length, "neon")      ? HWCAP_ASIMD
                      : is_word(word, length, "dotprod") ? HWCAP_ASIMDDP
                                                         : 0;
  return (getauxval(AT_HWCAP) & bit) != 0;
}

#else
#error "irc runs on x86-64 and AArch64"
#endif

bool irc_cpu_check_features(const char *features, irc_diag *diag) {
  size_t length = strcspn(features, ",");
  if (!is_word(features, length, architecture)) {
    return irc_fail(diag, IRC_UNAVAILABLE,
                    "the code is for %.*s, and this machine is %s; compile it with --cpu %s",
                    (int)length, features, architecture, architecture);
  }
  irc_text missing = {0};
  for (const char *word = features + length; *word == ','; word += length) {
    length = strcspn(++word, ",");
    if (!has_feature(word, length)) {
      irc_text_format(&missing, "%s%.*s", missing.size ? ", " : "", (int)length, word);
    }
  }
  bool complete = missing.size == 0;
  if (!complete) {
    irc_fail(diag, IRC_UNAVAILABLE,
             "the code needs features that this CPU lacks: %s; compile it with an older --cpu",
             irc_text_string(&missing));
  }
  irc_text_free(&missing);
  return complete;
}
