/* The self-test's result, for a bug report. It names no host, user or other VM. */
#pragma once

#include "host/self-test/grade.h"

void kp_self_test_write_text (const KpWork *work, const GArray *grades, GString *out);
void kp_self_test_write_json (const KpWork *work, const GArray *grades, GString *out);
