/* What a host unwinder that has been taken over may answer. Only a host program's frames pass. */
#include "host/unwinder/answers.h"
#include "src/unwind/user-unwinder.h"
#include "tests/fuzz/fuzz.h"

void
fuzz_write_seed (GByteArray *seed)
{
  const KpFrame stack[] = {
    kp_frame_marker (KP_FRAME_CUT, KP_LAYER_HOST_USER, kp_stack_end_id (KP_STACK_LOOPED)),
    { KP_FRAME_CODE, KP_LAYER_HOST_USER, "main", .mapping = { "/bin/qemu", "abcd" }, 20, 16 },
  };
  g_autoptr (KpAnswerEncoder) encoder = kp_answer_encoder_new ();
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));

  for (guint i = 0; i < 2; i++) {
    g_autoptr (GByteArray) answer = g_byte_array_new ();

    g_array_append_vals (frames, stack, G_N_ELEMENTS (stack));
    kp_answer_encode (encoder, frames, 0, answer);
    fuzz_add_piece (seed, 0, answer->data, answer->len);
  }
}

void
fuzz_one (KpCursor input)
{
  g_autoptr (KpAnswerDecoder) decoder = kp_answer_decoder_new ();
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  g_autoptr (GByteArray) copy = g_byte_array_new ();
  KpCursor answer;
  guint16 unused;
  guint64 top;

  while (fuzz_next_piece (&input, &unused, &answer)) {
    if (!kp_answer_decode (decoder, answer, frames, &top, NULL))
      continue;
    for (guint i = 0; i < frames->len; i++) {
      const KpFrame *frame = &g_array_index (frames, KpFrame, i);

      g_assert_cmpint (frame->layer, ==, KP_LAYER_HOST_USER);
      g_assert_true (frame->kind == KP_FRAME_CODE || frame->kind == KP_FRAME_CUT ||
                     frame->kind == KP_FRAME_COROUTINE);
      /* This reads every string. */
      kp_frame_encode (frame, copy);
    }
  }
}
