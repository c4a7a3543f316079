/* QEMU's command line, whether its options are key=value lists or JSON. It may hold secrets, so
 * only chosen values ever leave this process. */
#pragma once

#include <glib.h>

typedef struct _KpQemuArgs KpQemuArgs;

/* Key to value, both strings. Nested JSON gives dotted keys, and a first value without a key goes
 * under the one that QEMU implies, such as "driver" for -device. */
typedef GHashTable KpQemuOption;

KpQemuArgs *kp_qemu_args_parse (const char *const *argv);
void kp_qemu_args_free (KpQemuArgs *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpQemuArgs, kp_qemu_args_free)

/* Returns: (transfer none): all of it, for what no option names, such as a bare image. */
const char *const *kp_qemu_args_get_words (const KpQemuArgs *self);

/* @option: without its dash. Returns: (transfer none): each KpQemuOption of that name, in order. */
const GPtrArray *kp_qemu_args_list (const KpQemuArgs *self, const char *option);

/* Returns: (transfer none) (nullable): the last value that any @option gives @key. */
const char *kp_qemu_args_get (const KpQemuArgs *self, const char *option, const char *key);

/* Returns: (transfer none) (nullable): the first @option whose @key is @value. */
KpQemuOption *kp_qemu_args_find (const KpQemuArgs *self, const char *option, const char *key,
                                 const char *value);

gboolean kp_qemu_args_ask_for_kvm (const KpQemuArgs *self);

/* Whether @path is what some distribution calls QEMU's system emulator. */
gboolean kp_qemu_is_program (const char *path);
