/* Gives each distinct string a number, from 0, in the order in which they first come. */
#pragma once

#include <glib.h>

typedef struct _KpNumbering KpNumbering;

KpNumbering *kp_numbering_new (void);
void kp_numbering_free (KpNumbering *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpNumbering, kp_numbering_free)

/* @is_new: (optional) */
guint kp_numbering_add (KpNumbering *self, const char *text, gboolean *is_new);

/* Returns: (transfer none): the strings, by number. */
const GPtrArray *kp_numbering_get_all (const KpNumbering *self);
