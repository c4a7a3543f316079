/* The static libelf of elfutils 0.192, which Debian 13 has, calls these two and lacks them. They
 * keep the cache of elf_getdata_rawchunk(), which the agent never fills: using that would bring
 * other missing functions, and fail to link. */
void eu_search_tree_init (void *tree);
void eu_search_tree_fini (void *tree, void (*free_node) (void *node));

void
eu_search_tree_init (void *tree)
{
}

void
eu_search_tree_fini (void *tree, void (*free_node) (void *node))
{
}
