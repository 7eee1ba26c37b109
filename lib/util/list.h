/* SPDX-License-Identifier: BSD-2-Clause */
/* Circular, doubly linked lists. A node on no list points to itself, like an empty head. */
#ifndef UTIL_LIST_H
#define UTIL_LIST_H

#include "util/util.h"

struct list {
	struct list *next;
	struct list *prev;
};

static inline void list_init(struct list *list)
{
	list->next = list;
	list->prev = list;
}

static inline bool list_empty(const struct list *head)
{
	return head->next == head;
}

static inline bool list_linked(const struct list *node)
{
	return node->next != node;
}

/* Leaves @node fit only for list_insert() or list_init(). */
static inline void list_unlink(const struct list *node)
{
	struct list *prev = node->prev, *next = node->next;

	prev->next = next;
	next->prev = prev;
}

/* Forgets the nodes that come before @node, which may be the head. It does not touch them. */
static inline void list_drop_before(struct list *list, struct list *node)
{
	list->next = node;
	node->prev = list;
}

/* Harmless on a node that is on no list. */
static inline void list_remove(struct list *node)
{
	list_unlink(node);
	list_init(node);
}

/* Puts @node, which is on no list, before @head: so last, if that is a list's head. */
static inline void list_insert(struct list *head, struct list *node)
{
	struct list *prev = head->prev;

	node->prev = prev;
	node->next = head;
	prev->next = node;
	head->prev = node;
}

/* Puts @node last, taking it off any list it is on. */
static inline void list_append(struct list *head, struct list *node)
{
	list_remove(node);
	list_insert(head, node);
}

/* Puts @node last unless it is there already. */
static inline void list_include(struct list *head, struct list *node)
{
	if (!list_linked(node))
		list_insert(head, node);
}

/* Takes the first node off a list that is not empty. */
static inline struct list *list_pop(struct list *head)
{
	struct list *node = head->next;

	head->next = node->next;
	node->next->prev = head;
	list_init(node);
	return node;
}

/* The body may remove or free @node, but no other node. */
#define list_for_each(node, head)                            \
	for (struct list *node = (head)->next, *node##_next; \
	     node##_next = node->next, node != (head); node = node##_next)

#endif
