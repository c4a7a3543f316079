/* libFuzzer's entry point, which each target defines. */
#pragma once

#include <glib.h>

/* NOLINTNEXTLINE(readability-identifier-naming) */
int LLVMFuzzerTestOneInput (const guint8 *data, gsize size);
