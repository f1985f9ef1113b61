// Picking tokens: each comes as often as its logit and the filters say.
#include "runtime/language/sampling.h"
#include "test/unit/check_main.h"

#include <math.h>

enum { TOKENS = 5, DRAWS = 20000 };

static const struct {
  irc_sampling sampling;
  double shares[TOKENS];
} cases[] = {
    {{0, 0, 1}, {0, 0, 1, 0, 0}},
    {{1, 0, 1}, {0.1, 0.3, 0.4, 0, 0.2}},
    {{0.5, 0, 1}, {1 / 30., 9 / 30., 16 / 30., 0, 4 / 30.}},
    {{1, 2, 1}, {0, 3 / 7., 4 / 7., 0, 0}},
    {{1, 99, 0.75}, {0, 3 / 9., 4 / 9., 0, 2 / 9.}},
    {{1, 2, 0.5}, {0, 0, 1, 0, 0}},
    {{1e-9, 0, 1}, {0, 0, 1, 0, 0}},
};

static void check_shares(irc_sampling sampling, const double *shares) {
  const float logits[TOKENS] = {500 + logf(1), 500 + logf(3), 500 + logf(4), -INFINITY,
                                500 + logf(2)};
  int counts[TOKENS] = {0};
  for (int draw = 0; draw < DRAWS; draw++) {
    counts[irc_sample_token(&sampling, logits, TOKENS)]++;
  }
  for (int token = 0; token < TOKENS; token++) {
    double share = shares[token];
    ck_assert_double_eq_tol((double)counts[token] / DRAWS, share, share > 0 ? 0.015 : 1e-9);
  }
}

START_TEST(shares_follow_the_logits) {
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    check_shares(cases[i].sampling, cases[i].shares);
  }
}
END_TEST

START_TEST(unusable_logits_give_no_token) {
  irc_sampling sampling = {1, 0, 1};
  ck_assert_int_eq(irc_sample_token(&sampling, (const float[]){1, NAN}, 2), -1);
  ck_assert_int_eq(irc_sample_token(&sampling, (const float[]){1, INFINITY}, 2), -1);
  ck_assert_int_eq(irc_sample_token(&sampling, (const float[]){-INFINITY}, 1), -1);
}
END_TEST

IRC_TEST_MAIN(shares_follow_the_logits, unusable_logits_give_no_token)
