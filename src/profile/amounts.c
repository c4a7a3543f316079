#include "src/profile/amounts.h"

#include "src/base/compare.h"
#include "src/profile/range.h"

guint64
kp_amounts_sum (const GPtrArray *amounts)
{
  guint64 sum = 0;

  for (guint i = 0; i < amounts->len; i++)
    sum += *(const guint64 *) amounts->pdata[i];
  return sum;
}

void
kp_amounts_scale (GPtrArray *amounts, guint64 sum)
{
  const guint64 whole = kp_amounts_sum (amounts);
  guint64 seen = 0, given = 0;

  for (guint i = 0; i < amounts->len && whole > 0; i++) {
    guint64 *amount = amounts->pdata[i];

    seen += *amount;
    *amount = kp_take_gain (kp_pro_rata (sum, seen, whole), &given);
  }
}

static int
compare_rising (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (**(const guint64 *const *) right, **(const guint64 *const *) left);
}

void
kp_amounts_level (GPtrArray *amounts, guint64 most)
{
  g_ptr_array_sort (amounts, compare_rising);
  for (guint i = 0; i < amounts->len; i++) {
    guint64 *amount = amounts->pdata[i];

    *amount = MIN (*amount, most / (amounts->len - i));
    most -= *amount;
  }
}
