/* The self-test's result, for a bug report. It names no host, user or other VM. */
#pragma once

#include "host/self-test/grade.h"

void kp_self_test_write_text (const KpKnownWork *work, const GArray *grades, GString *out);
void kp_self_test_write_json (const KpKnownWork *work, const GArray *grades, GString *out);
