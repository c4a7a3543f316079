/* The facts and gaps that say how a guest's stacks are taken, or why they aren't. */
#pragma once

#include "kvm/probe/access.h"
#include "kvm/probe/notices.h"
#include "kvm/wire/messages.h"

/* Call it whenever @state may have changed. */
void kp_access_advise (const KpAccessState *state, const KpReaderConfig *config,
                       KpNotices *notices);
