/* One thread of a profile for the Firefox Profiler, where each has tables of its own. */
#pragma once

#include "src/analysis/selection.h"

/* The layers come first. */
enum {
  KP_FIREFOX_CATEGORY_OTHER = KP_N_LAYERS,
  KP_FIREFOX_CATEGORY_IDLE,
  KP_FIREFOX_N_CATEGORIES,
};

typedef struct _KpFirefoxThread KpFirefoxThread;

KpFirefoxThread *kp_firefox_thread_new (const KpSelection *selection, const KpThread *thread,
                                        KpEventKind view);
void kp_firefox_thread_free (KpFirefoxThread *self);

/* An event of the view becomes a sample. Harmful waits and disk requests become markers. */
void kp_firefox_thread_add (KpFirefoxThread *self, const KpEvent *event, const KpStackTotal *total,
                            gboolean are_samples_even);

void kp_firefox_thread_write (KpFirefoxThread *self, const char *process_name, GString *out);
