/* The page's tree of calls: threads that share a label, then functions, matched by name so that two
 * profiles can share it. */
#pragma once

#include "src/report/json-builder.h"

typedef struct _KpPageTree KpPageTree;

KpPageTree *kp_page_tree_new (void);
void kp_page_tree_free (KpPageTree *self);

/* In each view, a node shows the source line of the first stack that ends in it, or else of the
 * first through it, so add the heaviest first.
 * @selection and @thread_label must outlive @self. Returns: the node of @total's leaf. */
guint kp_page_tree_add (KpPageTree *self, const KpSelection *selection, KpEventKind view,
                        const KpStackTotal *total, const char *thread_label);

/* Adds "functions" and "files". */
void kp_page_tree_add_names (const KpPageTree *self, JsonBuilder *json);

/* Appends the table of nodes. */
void kp_page_tree_encode (const KpPageTree *self, GByteArray *out);
