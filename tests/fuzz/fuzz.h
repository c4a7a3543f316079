/* What each target defines, and what they share. */
#pragma once

#include "src/base/cursor.h"
#include "src/profile/profile.h"

void fuzz_one (KpCursor input);

/* Called once, first: appends a sound input, for mutations to start from. */
void fuzz_write_seed (GByteArray *seed);

/* Some inputs are a series of pieces, each a number and up to 255 bytes. */
void fuzz_add_piece (GByteArray *input, guint16 number, const void *data, guint8 size);
gboolean fuzz_next_piece (KpCursor *input, guint16 *number, KpCursor *piece);

/* Writes each piece into @target, at its number. So a large, intricate input stays nearly sound. */
void fuzz_patch (KpCursor input, void *target, gsize size);

/* Reports @profile in the format and view that @choice picks. */
void fuzz_report (KpProfile *profile, gsize choice);
