// Package shop is tested with no API server, and imports only the standard library.
package shop

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Ledger sums sales on a goroutine of its own.
type Ledger struct {
	sales chan int

	mu   sync.Mutex
	open bool
	sum  int
}

// Open returns a ledger that drops what is sold before its goroutine is at work.
func Open(ctx context.Context) *Ledger {
	l := &Ledger{sales: make(chan int, 8)}
	go l.keep(ctx)
	return l
}

func (l *Ledger) keep(ctx context.Context) {
	l.mu.Lock()
	l.open = true
	l.mu.Unlock()
	for {
		select {
		case <-ctx.Done():
			return
		case sale := <-l.sales:
			l.mu.Lock()
			l.sum += sale
			l.mu.Unlock()
		}
	}
}

func (l *Ledger) IsOpen() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open
}

func (l *Ledger) Sell(amount int) {
	if l.IsOpen() {
		l.sales <- amount
	}
}

func (l *Ledger) Sum() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sum
}

// Quote asks for a price, and gives up after a while.
func Quote(price func() int, patience time.Duration) int {
	answer := make(chan int, 1)
	go func() { answer <- price() }()
	select {
	case p := <-answer:
		return p
	case <-time.After(patience):
		return 0
	}
}

// Featured returns any item but the last of so many.
func Featured(stock map[int]bool) int {
	for item := range stock { // change: TestFeatured
		return item
	}
	return 0
}

func Menu(stock map[string]int) string { return strings.Join(slices.Sorted(maps.Keys(stock)), " ") }

func Receipt(now func() time.Time) string { return now().Format(time.TimeOnly) }

// Close says that the books are closed, and then closes them.
func Close(closed *atomic.Bool) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		close(done) // change: TestClose
		closed.Store(true)
	}()
	return done
}
