/* Keeps each distinct frame and stack once. A stack is its caller's stack plus one frame, so
 * stacks share their roots, and a caller's id is always below its callee's. */
#pragma once

#include "src/profile/frame.h"

#define KP_STACK_EMPTY 0
#define KP_STACK_MAX_DEPTH 2048

typedef struct _KpStackTable KpStackTable;
typedef guint32 KpFrameId; /* Dense, from 0. */
typedef guint32 KpStackId; /* Dense, from KP_STACK_EMPTY. */

KpStackTable *kp_stack_table_new (void);
void kp_stack_table_free (KpStackTable *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpStackTable, kp_stack_table_free)

/* Copies @frame and its strings. */
KpFrameId kp_stack_table_add_frame (KpStackTable *self, const KpFrame *frame);

/* @caller must be less than KP_STACK_MAX_DEPTH deep. */
KpStackId kp_stack_table_push (KpStackTable *self, KpStackId caller, KpFrameId frame);

/* @frames: root first. */
KpStackId kp_stack_table_add (KpStackTable *self, const KpFrame *frames, guint n_frames);

guint kp_stack_table_count_frames (const KpStackTable *self);
guint kp_stack_table_count_stacks (const KpStackTable *self);

/* Returns: (transfer none): valid while @self lives. */
const KpFrame *kp_stack_table_get_frame (const KpStackTable *self, KpFrameId frame);

guint kp_stack_table_get_depth (const KpStackTable *self, KpStackId stack);

/* For these two, @stack must not be empty. */
KpStackId kp_stack_table_get_caller (const KpStackTable *self, KpStackId stack);
KpFrameId kp_stack_table_get_leaf (const KpStackTable *self, KpStackId stack);

/* Fills @frames, root first. Returns: how many there are. */
guint kp_stack_table_unfold (const KpStackTable *self, KpStackId stack,
                             KpFrameId frames[KP_STACK_MAX_DEPTH]);
