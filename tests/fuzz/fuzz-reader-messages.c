/* What a guest reader that has been taken over may send. Only a guest's frames get through. */
#include "kvm/wire/messages.h"
#include "tests/fuzz/fuzz.h"

void
fuzz_write_seed (GByteArray *seed)
{
  static const guint8 marker[26] = { KP_FRAME_GUEST, KP_LAYER_GUEST_KERNEL };

  g_byte_array_append (seed, marker, sizeof marker);
}

static KpCursor *
rewound (KpCursor *input)
{
  input->offset = 0;
  return input;
}

void
fuzz_one (KpCursor input)
{
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  g_autoptr (GError) failure = NULL;
  static KpNetReading network;
  const char *key, *value;
  KpDiskReading disk;
  KpGuestWaitRow wait;
  KpTaskReading task;
  KpSurvey survey;
  KpFrame function;
  KpGap gap;

  if (kp_message_read_stack (rewound (&input), frames, NULL))
    for (guint i = 0; i < frames->len; i++)
      g_assert_true (kp_layer_is_guest (g_array_index (frames, KpFrame, i).layer));
  if (kp_message_read_name (rewound (&input), &function, NULL))
    g_assert_true (function.layer == KP_LAYER_GUEST_USER && function.name != NULL);
  if (kp_message_read_gap (rewound (&input), &gap, NULL))
    g_assert_true (g_str_has_prefix (gap.id, "guest"));
  if (kp_message_read_fact (rewound (&input), &key, &value, NULL))
    g_assert_true (g_str_has_prefix (key, "guest"));
  if (kp_message_read_disk (rewound (&input), &disk, NULL))
    g_assert_true (disk.index < 64 && strlen (disk.address.pci) < sizeof disk.address.pci);
  if (kp_message_read_survey (rewound (&input), &survey, NULL))
    for (guint i = 0; i < survey.n_cgroups; i++)
      g_assert_true (strlen (survey.cgroups[i].path) < sizeof survey.cgroups[i].path);
  if (kp_message_read_net (rewound (&input), &network, NULL))
    for (guint i = 0; i < network.n_nics; i++)
      g_assert_true (network.nics[i].n_queues <= KP_MAX_NIC_QUEUES &&
                     strlen (network.nics[i].name) < sizeof network.nics[i].name);
  if (kp_message_read_wait (rewound (&input), &wait, frames, NULL) && frames->len > 0)
    g_assert_true (g_array_index (frames, KpFrame, 0).kind == KP_FRAME_GUEST);
  if (kp_message_read_task (rewound (&input), &task, frames, NULL))
    g_assert_true (g_ascii_isalpha (task.state) && strlen (task.name) < sizeof task.name);
  kp_message_read_failure (rewound (&input), &failure);
  for (const char *c = failure->message; *c != '\0'; c++)
    g_assert_false (g_ascii_iscntrl (*c));
}
