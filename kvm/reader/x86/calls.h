/* Which function a call in the guest's kernel can have led to. Answers are remembered. */
#pragma once

#include "kvm/reader/x86/code.h"

typedef struct _KpCalls KpCalls;

/* @code is borrowed. */
KpCalls *kp_calls_new (KpCode *code);
void kp_calls_free (KpCalls *self);

/* Returns: (transfer none): as kp_code_decode_call_before(), valid until the next call here. */
const KpInstruction *kp_calls_find (KpCalls *self, guint64 return_gva);

/* Whether the call before @return_gva leads to the code at @callee_gva with no frame between. */
KpReach kp_calls_reach (KpCalls *self, guint64 return_gva, guint64 callee_gva);

/* Notes that it did, which tells where a pointer has pointed. */
void kp_calls_learn (KpCalls *self, guint64 return_gva, guint64 callee_gva);
