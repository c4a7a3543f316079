#include "kvm/reader/credit.h"

#define MAX_CREDIT_US (30 * G_TIME_SPAN_SECOND)
#define TIME_SHARE_DIVISOR 2

KpCredit
kp_credit_new (void)
{
  return (KpCredit){ MAX_CREDIT_US, g_get_monotonic_time () };
}

static void
update (KpCredit *self, gboolean was_spent)
{
  const gint64 passed_us = g_get_monotonic_time () - self->updated_us;

  self->updated_us += passed_us;
  self->left_us += passed_us / TIME_SHARE_DIVISOR - (was_spent ? passed_us : 0);
  self->left_us = MIN (self->left_us, MAX_CREDIT_US);
}

gboolean
kp_credit_allows (KpCredit *self)
{
  update (self, FALSE);
  return self->left_us > 0;
}

void
kp_credit_charge (KpCredit *self)
{
  update (self, TRUE);
}
