/* Small findings that are slow to work out, kept in $JIFFY_HOME/memos. Losing one only costs time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each subject has one memo. It holds only while the circumstances, a checksum, stay the same. */
bool memo_recall(const char *subject, uint64_t circumstances, uint64_t *finding);
void memo_keep(const char *subject, uint64_t circumstances, uint64_t finding);

void memo_forget_all(void);
