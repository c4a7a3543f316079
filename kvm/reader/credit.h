/* Holds work that a guest can make dear to half of the reader's time. */
#pragma once

#include <glib.h>

typedef struct {
  gint64 left_us;
  gint64 updated_us;
} KpCredit;

/* It starts with enough for a burst. */
KpCredit kp_credit_new (void);

/* Returns: whether the work may begin. Call kp_credit_charge() at its end. */
gboolean kp_credit_allows (KpCredit *self);
void kp_credit_charge (KpCredit *self);
