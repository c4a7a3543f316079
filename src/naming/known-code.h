/* The stretches of a guest's programs that a profile itself has names for. A name may reach a
 * recording after the samples that needed it, as the agent's answers do. */
#pragma once

#include "src/profile/stack-table.h"

typedef struct _KpKnownCode KpKnownCode;

/* @stacks must outlive the result. */
KpKnownCode *kp_known_code_new (const KpStackTable *stacks);
void kp_known_code_free (KpKnownCode *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpKnownCode, kp_known_code_free)

/* Names @frame if it has no name, and lies between a named frame and that one's function's start.
 */
void kp_known_code_name (const KpKnownCode *self, KpFrame *frame);
