package fault

import (
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// longestRace is how long a target's write waits for its rival. A controller that
	// requeues every few seconds may write at any moment.
	longestRace = 4 * time.Second
	raceTick    = 20 * time.Millisecond
	// mostOutrun is how many attempts in a row a rival may be let win. client-go's retry makes
	// five, and one that goes on for much longer is sound beside any rival.
	mostOutrun = 8
)

// targets numbers the tests' writes, and knows which of them are to meet a conflict.
type targets struct {
	orders map[string]Order

	mu       sync.Mutex
	counts   map[line]int
	attempts map[attempt]int // the number of each write that hasn't landed yet
	met      map[line]bool
	outruns  map[line]*outrun
}

// outrun is what a target's attempts have used of its Outrun.
type outrun struct {
	attempts int
	left     time.Duration
}

// line is a call path within one test.
type line struct{ test, path string }

type attempt struct {
	line
	object    Request
	goroutine int
}

func newTargets(orders map[string]Order) *targets {
	return &targets{orders: orders, counts: map[line]int{}, attempts: map[attempt]int{}, met: map[line]bool{}, outruns: map[line]*outrun{}}
}

// meet numbers a test's write, and says what is to be done to it.
func (t *targets) meet(x *exchange, r *Record) (race, force bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	at := line{r.During, r.Path()}
	key := attempt{at, x.Request, r.Goroutine}
	if n, retry := t.attempts[key]; retry {
		r.N = n
		return false, false
	}
	r.N = t.counts[at]
	t.attempts[key] = r.N
	t.counts[at]++
	for _, target := range t.orders[r.During].Targets {
		last := target.N + max(target.Races, 1) - 1
		if target.Path == at.path && r.N >= target.N && r.N <= last && r.Lock != "" && !t.met[at] {
			return target.Races > 0, target.Force && r.N == last
		}
	}
	return false, false
}

// outrunOf returns nil unless the rival may be let win this attempt too. meet has numbered the write.
func (t *targets) outrunOf(r *Record) *outrun {
	t.mu.Lock()
	defer t.mu.Unlock()
	at := line{r.During, r.Path()}
	for _, target := range t.orders[r.During].Targets {
		if target.Outrun == 0 || target.Path != at.path || target.N != r.N || r.Lock == "" {
			continue
		}
		if t.outruns[at] == nil {
			t.outruns[at] = &outrun{left: target.Outrun}
		}
		if t.outruns[at].attempts < mostOutrun {
			t.outruns[at].attempts++
			return t.outruns[at]
		}
	}
	return nil
}

// awaitRival spends the stall as a quick machine would, however long its looks at the server take here.
func (o *outrun) awaitRival(x *exchange) {
	for o.left > 0 && !awaitRival(x, 0) {
		time.Sleep(schedulerTick)
		o.left -= schedulerTick + requestCost
	}
}

// settle ends a write's attempts when it lands, and a target when it has met its conflict.
func (t *targets) settle(x *exchange, r *Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	at := line{r.During, r.Path()}
	if r.Succeeded() {
		delete(t.attempts, attempt{at, x.Request, r.Goroutine})
	}
	if r.Fault != "" && r.Code == http.StatusConflict {
		t.met[at] = true
	}
}

// disturb prepares the conflict for a test's write, if it is a target.
func (p *Probe) disturb(x *exchange, r *Record, allowed bool) {
	race, force := p.targets.meet(x, r)
	if o := p.targets.outrunOf(r); o != nil && allowed {
		r.Fault = Outrun
		resume := p.scheduler.suspend()
		defer resume()
		o.awaitRival(x)
		return
	}
	if !race && !force {
		return
	}
	r.Fault = Race
	if !allowed {
		return
	}
	resume := p.scheduler.suspend()
	defer resume()
	if race && awaitRival(x, longestRace) || !force || awaitRival(x, 0) {
		return
	}
	r.Fault = Force
	moved, err := compete(x)
	if !moved && apierrors.IsNotFound(err) {
		r.Fault = Race // Its object has gone this time, and may be there in another run.
	} else if !moved {
		r.Refused = "the competing write failed: " + err.Error()
	}
}

// awaitRival reports whether x's object has changed, or does within that time. It asks
// the server, since the rival may be outside this process.
func awaitRival(x *exchange, patience time.Duration) bool {
	r, cancel := newRival(x, "")
	defer cancel()
	for start := time.Now(); ; time.Sleep(raceTick) {
		meta, err := r.read()
		if err == nil && meta.ResourceVersion != x.content().lock {
			return true
		}
		if time.Since(start) >= patience || x.http.Context().Err() != nil {
			return false
		}
	}
}
