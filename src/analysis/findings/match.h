/* How rules pick out the stacks that a fault's time went to. */
#pragma once

#include "src/analysis/findings/findings.h"

typedef struct _KpCase KpCase;

/* Some of one view's stacks. It lasts until its rule returns. All zero is a match of nothing. */
typedef struct {
  KpEventKind view;
  guint64 weight_ns;
  GPtrArray *stacks; /* (nullable): KpStackTotal pointers, heaviest first. */
} KpMatch;

#define KP_ANY_ROLE 0
#define KP_VCPUS (1U << KP_ROLE_VCPU)

typedef gboolean (*KpStackTest) (const KpCase *vm, const KpStackTotal *total, gconstpointer data);

/* Returns: the stacks of @view that pass @test. */
KpMatch kp_case_match_if (const KpCase *self, KpEventKind view, KpStackTest test,
                          gconstpointer data);

/* Returns: the stacks that pass through certain functions, idle ones too.
 * @roles: one bit for each KpRole. @signs: NULL-terminated patterns for frames, as folded stacks
 * spell them: "vfs_read_[k]", "[exit: *]". Without a clone's suffix, a sign covers all the clones.
 */
KpMatch kp_case_match (const KpCase *self, KpEventKind view, guint roles, const char *const *signs);

/* Likewise over CPU time and waits together. It has the stacks of the heavier of the two. */
KpMatch kp_case_match_wall_time (const KpCase *self, guint roles, const char *const *signs);

/* Returns: those of @match's stacks that pass through one of @signs. */
KpMatch kp_case_narrow_match (const KpCase *self, KpMatch match, const char *const *signs);

/* Returns: the stacks of @view in which @thread and its namesakes weren't idle. */
KpMatch kp_case_match_thread (const KpCase *self, KpEventKind view, const KpThread *thread);

/* Returns: their stacks on a CPU or their blocked ones, whichever took longer. */
KpMatch kp_case_match_busy_thread (const KpCase *self, const KpThread *thread);

/* Returns: (nullable) */
const KpStackTotal *kp_match_get_heaviest (KpMatch self);

/* Returns: the one whose stacks hold more time. */
KpMatch kp_match_choose_heavier (KpMatch one, KpMatch other);

/* Returns: @telling if its stacks hold nearly all of @time_ns, and otherwise the heavier. */
KpMatch kp_match_choose (KpMatch telling, KpMatch wider, guint64 time_ns);

/* Returns: the time of its stacks alone, where its weight may take in more. */
guint64 kp_match_sum_stacks (KpMatch self);
