package fault

import (
	"strings"
	"sync"
	"time"
)

// DelaysInAWait is how many whole delays one wait of a test's may have to sit out.
const DelaysInAWait = 2

const allowanceTick = 2 * time.Millisecond

// allowance keeps delays from piling up. A controller that makes forty writes, or
// goes through ten reconciles, would otherwise time out any test that waits for it.
//
// A test takes a step when it sends a request that it hasn't sent lately; sending
// it again is polling. Each step gets a new allowance, and so does a long wait now
// and then, since a test that polls a cache sends nothing.
type allowance struct {
	Delay
	test func() string

	mu       sync.Mutex
	sent     map[step]time.Time
	waits    map[int]*wait // by goroutine, for Go tests, which may be parallel
	latest   *wait
	during   string
	polls    int
	charged  time.Time
	parallel time.Time // when tests were last seen to overlap
}

// actor is one test's goroutine.
type actor struct {
	test      string
	goroutine int
}

type step struct {
	actor
	path string
	Request
}

type wait struct {
	began, heard time.Time
	spent        time.Duration
	// pollsUntil is when it can be taken to have ended, if no more polls come.
	pollsUntil time.Time
}

func newAllowance(d Delay, test func() string) *allowance {
	return &allowance{Delay: d, test: test, sent: map[step]time.Time{}, waits: map[int]*wait{}, latest: &wait{}}
}

// saw takes a request of a test's.
func (a *allowance) saw(r *Record) {
	key := step{actor{r.During, r.Goroutine}, r.Path(), r.Request}
	key.Name = "" // One poll may deal with each object that has appeared.
	if r.TestFunc == "" || r.Detached {
		key.goroutine = 0 // Ginkgo, and some pollers, keep changing goroutines.
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	now, w := time.Now(), a.waits[key.goroutine]
	interval := now.Sub(a.sent[key])
	if a.sent[key] = now; interval < a.Recovery() {
		a.polls++
	}
	if r.Detached {
		return // It may be a stand-in for the kubelet, which says nothing of the test's progress.
	}
	if w != nil && key.goroutine != 0 && w != a.latest && !strings.HasPrefix(a.during, r.During+".") {
		a.parallel = now // Another test, and no subtest of this one, has come between its requests.
	}
	if w != nil && interval < a.Recovery() {
		w.pollsUntil = now.Add(2*interval + 50*time.Millisecond)
	} else {
		w = &wait{began: now}
		a.waits[key.goroutine] = w
	}
	w.heard, a.latest, a.during = now, w, r.During
}

// waiting calls f for each wait that a delay would now make longer.
func (a *allowance) waiting(now time.Time, f func(*wait)) {
	if test := a.test(); test != a.during { // a spec that has sent nothing yet
		a.during, a.latest = test, &wait{}
	}
	visit := func(w *wait) {
		if now.Sub(w.began) > a.Recovery() {
			w.began, w.spent = now, 0
		}
		f(w)
	}
	visit(a.latest)
	for _, w := range a.waits {
		// Among parallel tests, one that has fallen silent may be polling a cache.
		if w != a.latest && (now.Before(w.pollsUntil) || now.Sub(a.parallel) < a.Recovery() && now.Sub(w.heard) < a.Recovery()) {
			visit(w)
		}
	}
}

// charge puts the time since then on every wait's account, once however many
// requests are held, and returns the most that any has had to sit out.
func (a *allowance) charge(since time.Time) (spent time.Duration, polls int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now, cost := time.Now(), time.Duration(0)
	if !since.IsZero() {
		cost, a.charged = min(now.Sub(since), now.Sub(a.charged)), now
	}
	a.waiting(now, func(w *wait) {
		w.spent += cost
		spent = max(spent, w.spent)
	})
	return spent, a.polls
}

// left reports whether there is room for more delay.
func (a *allowance) left() bool {
	spent, _ := a.charge(time.Time{})
	return spent < DelaysInAWait*a.Length
}

// hold waits until that time, or until the allowance is used up. A hold that yields
// also ends, once the wait has had a whole delay, when two polls show that the test
// is waiting for it. That saves the allowance for a write that the test doesn't wait for.
func (a *allowance) hold(until time.Time, yields bool, cancel <-chan struct{}) {
	start := time.Now()
	_, pollsBefore := a.charge(time.Time{})
	for time.Now().Before(until) {
		select {
		case <-cancel:
			return
		case <-time.After(min(allowanceTick, time.Until(until))):
		}
		spent, polls := a.charge(start)
		if spent >= DelaysInAWait*a.Length || yields && spent >= a.Length && polls >= pollsBefore+2 {
			return
		}
	}
}
