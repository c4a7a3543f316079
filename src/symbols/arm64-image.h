/* An arm64 kernel's Image, which is its bytes as they lie in memory, with no ELF headers. */
#pragma once

#include <glib.h>

/* Returns: (transfer full) (nullable): a stripped ELF file around @image, with the sections that
 * its kallsyms marks; or NULL if it is no Image, or doesn't mark them. */
GBytes *kp_arm64_image_wrap (GBytes *image);
