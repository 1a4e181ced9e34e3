package cluster

import (
	"strings"
	"sync"
)

// Tail keeps the end of a program's output.
type Tail struct {
	mu  sync.Mutex
	end []byte
}

// Write never fails.
func (t *Tail) Write(p []byte) (int, error) {
	const size = 4096
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end = append(t.end, p...)
	t.end = t.end[max(0, len(t.end)-size):]
	return len(p), nil
}

// String returns what is kept.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(string(t.end))
}
