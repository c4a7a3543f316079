/* Makes of the guest reader one that notes each sample, as kvmprof sent it, for a replay. */
#include "kvm/reader/stacker.h"
#include "kvm/wire/messages.h"
#include "tests/vm/grader/notes.h"

DECLARE_WRAPPED (kp_stacker_build);

void
wrap_kp_stacker_build (KpStacker *self, const KpGuestSample *sample, GArray *frames)
{
  g_autoptr (GByteArray) bytes = g_byte_array_new ();

  if (sample->snapshot != NULL) {
    kp_message_add_sample (bytes, sample);
    notes_append (bytes->data, bytes->len);
  }
  real_kp_stacker_build (self, sample, frames);
}
