package shop

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func soon(limit time.Duration, done func() bool) bool {
	for end := time.Now().Add(limit); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		if done() {
			return true
		}
	}
	return done()
}

func eventually(t *testing.T, done func() bool) {
	t.Helper()
	if !soon(30*time.Second, done) {
		t.Fatal("it never came")
	}
}

// It is the first to run, so no other test's goroutine is left.
func TestSoundLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	eventually(t, Open(ctx).IsOpen)
	cancel()
	eventually(t, func() bool {
		stacks := make([]byte, 1<<20)
		return !strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "created by example.com/plain/zz_")
	})
}

func TestSoundSum(t *testing.T) {
	l := Open(t.Context())
	eventually(t, l.IsOpen)
	l.Sell(3)
	eventually(t, func() bool { return l.Sum() == 3 })
}

func TestSoundInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(100 * 365 * 24 * time.Hour)
		l := Open(t.Context())
		synctest.Wait()
		l.Sell(3)
		time.Sleep(time.Nanosecond)
		if l.Sum() != 3 || Quote(func() int { return 7 }, time.Nanosecond) != 7 {
			t.Error("the bubble's time has moved")
		}
	})
}

func TestSoundMeasuresTime(t *testing.T) {
	began := time.Now()
	Quote(func() int { return 7 }, time.Minute)
	took := time.Since(began)
	// Only a whole stall falls in that range, so no busy machine fails it by chance.
	if took > 300*time.Millisecond && took < 303*time.Millisecond {
		t.Errorf("it took %v", took)
	}
}

func TestSoundLocks(t *testing.T) {
	var mu sync.Mutex
	var all sync.WaitGroup
	count := 0
	for range 50 {
		all.Go(func() {
			mu.Lock()
			defer mu.Unlock()
			count++
		})
	}
	all.Wait()
	if count != 50 {
		t.Error(count)
	}
}

type fixedClock struct{ at time.Time }

func (c fixedClock) Now() time.Time { return c.at }

func TestSoundFakeClock(t *testing.T) {
	clock := fixedClock{time.Now()}
	if Receipt(func() time.Time { return clock.Now() }) != Receipt(func() time.Time { return clock.Now() }) {
		t.Error("the fake clock has moved")
	}
}

func TestSoundWalks(t *testing.T) {
	stock, seen := map[string]int{"tea": 1, "jam": 2, "rye": 3, "fig": 4}, 0
	if Menu(stock) != "fig jam rye tea" {
		t.Error(Menu(stock))
	}
items:
	for name, count := range stock {
		if stock[name] != count {
			t.Errorf("%s has %d", name, count)
		}
		seen++
		delete(stock, name)
		for other := range stock {
			delete(stock, other)
			continue items
		}
	}
	if seen != 2 || len(stock) > 0 {
		t.Errorf("%d turns have left %v", seen, stock)
	}
}
