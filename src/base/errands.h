/* Does what may never return, such as a question to a stopped QEMU, away from the main loop. The
 * errands of one queue run one at a time, and a queue has a thread only while it has work. */
#pragma once

#include <glib.h>

typedef struct _KpErrands KpErrands;

/* @work may outlive the queue, so it must touch nothing but its data, which owns all that it uses.
 * @done and @free_data may be NULL. */
typedef struct {
  void (*work) (gpointer data);                 /* On another thread. */
  void (*done) (gpointer data, gpointer owner); /* In the main loop, unless the queue has gone. */
  GDestroyNotify free_data;                     /* On either. */
} KpErrand;

/* It belongs to the thread's default main context. */
KpErrands *kp_errands_new (gpointer owner);

/* Never waits. Errands that haven't begun are dropped. */
void kp_errands_free (KpErrands *self);

void kp_errands_add (KpErrands *self, const KpErrand *errand, gpointer data);

/* Returns: how many are not yet done. */
guint kp_errands_count (const KpErrands *self);
