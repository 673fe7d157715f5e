#include <gtest/gtest.h>

namespace {

TEST(Sample, Passes) { SUCCEED(); }

TEST(Sample, Skips) { GTEST_SKIP() << "it lacks a part"; }

TEST(Sample, DISABLED_IsOff) { FAIL(); }

}  // namespace
