package fault

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const testDelay = 300 * time.Millisecond

// play lets a controller make that many writes in a row while tests poll at that
// interval, each through the lines given. It returns how long each write was held.
func play(t *testing.T, writes int, interval time.Duration, tests ...[]string) (held []time.Duration) {
	synctest.Test(t, func(*testing.T) {
		a, done := newAllowance(Delay{Length: testDelay}, func() string { return "" }), make(chan struct{})
		var polling sync.WaitGroup
		for i, lines := range tests {
			polling.Go(func() {
				for {
					for _, line := range lines {
						a.saw(&Record{Request: Request{Verb: Get}, Frames: []Frame{{At: line}}, TestFunc: "Test", Goroutine: i + 1})
					}
					select {
					case <-done:
						return
					case <-time.After(interval):
					}
				}
			})
		}
		synctest.Wait()
		for range writes {
			start := time.Now()
			if a.left() {
				a.hold(start.Add(testDelay), true, nil)
			}
			held = append(held, time.Since(start))
		}
		close(done)
		polling.Wait()
	})
	return held
}

func TestDelaysDontPileUp(t *testing.T) {
	for name, c := range map[string]struct {
		interval time.Duration
		tests    [][]string
	}{
		"a test that polls a cache": {time.Second, nil},
		"a slow poll":               {500 * time.Millisecond, [][]string{{"a"}}},
		"a quick poll":              {10 * time.Millisecond, [][]string{{"a"}}},
		"a poll with two reads":     {250 * time.Millisecond, [][]string{{"a", "b"}}},
		"parallel tests":            {250 * time.Millisecond, [][]string{{"a"}, {"a"}, {"b"}}},
	} {
		held, total := play(t, 40, c.interval, c.tests...), time.Duration(0)
		for _, d := range held {
			total += d
		}
		if held[0] != testDelay || total > DelaysInAWait*testDelay+allowanceTick {
			t.Errorf("%s: writes were held for %v", name, held)
		}
	}
}

func TestAllowanceIsSavedWhileTheTestWaits(t *testing.T) {
	if held := play(t, 10, 10*time.Millisecond, []string{"a"}); held[9] == 0 {
		t.Errorf("nothing was left for the last write: %v", held)
	}
}

func TestAllowanceComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spec := "first"
		a := newAllowance(Delay{Length: testDelay}, func() string { return spec })
		for name, event := range map[string]func(){
			"a new step": func() { a.saw(&Record{During: spec, Frames: []Frame{{At: "a"}}}) },
			"a new spec": func() { spec = "second" },
			"time":       func() { time.Sleep(a.Recovery()) },
		} {
			a.hold(time.Now().Add(time.Hour), false, nil)
			if before := a.left(); before {
				t.Errorf("it is not used up before %s", name)
			}
			if event(); !a.left() {
				t.Errorf("it is still used up after %s", name)
			}
		}
	})
}
