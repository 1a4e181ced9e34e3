package probe

import (
	"testing"
	"time"

	"github.com/flakekit/flakekit/internal/call"
)

func TestALandingCountsOnlyWritesThatChangeItsObject(t *testing.T) {
	mark := Mark{FinalizersField, "a"}
	landing := Landing{Scope: Scope{"pods", "a.go:1"}, Name: "web", Mark: mark, Count: 1}
	for name, change := range map[string]func(*Record){
		"":                   func(*Record) {},
		"it is refused":      func(r *Record) { r.Code = 409 },
		"it changes nothing": func(r *Record) { r.Changed = nil },
		"another object":     func(r *Record) { r.Name = "other" },
		"another line":       func(r *Record) { r.Frames = nil },
		"another mark":       func(r *Record) { r.Marks = []Mark{{FinalizersField, "b"}} },
	} {
		w := &Record{Request: call.Request{Verb: call.Update, Resource: "pods", Name: "web"}, Frames: []call.Frame{{At: "a.go:1"}}, Code: 200, Changed: []string{mark.Field}, Marks: []Mark{mark}}
		change(w)
		if got := landing.Fits(w); got != (name == "") {
			t.Errorf("%q: fits is %v", name, got)
		}
	}
}

func TestRestTakesAllToBeReleased(t *testing.T) {
	const rest = 200 * time.Millisecond
	b := lagging(t, nil)
	began, released := b.time, b.event("pods")
	b.pass(rest + 10*time.Millisecond)
	if b.has(b.time, began, Until{Rest: rest}) {
		t.Error("all is at rest though an event is held")
	}
	b.until(released)
	b.pass(rest)
	if !b.has(b.time, began, Until{Rest: rest}) || !b.has(b.time, b.time, Until{}) {
		t.Error("a stop goes on waiting")
	}
	b.noteRequeue(time.Second)
	b.pass(time.Second)
	if b.has(b.time, began, Until{Rest: rest}) {
		t.Error("all is at rest though a controller is due")
	}
}

func TestControllersYieldOnlyOnceTheTestHasPaused(t *testing.T) {
	order := holding(AtTestWrite, Hold{})
	order.Enforce.Yield = Yield{At: AtEvent, Resource: "pods"}
	b := newBench(t, map[string]Order{"a": order})
	if b.event("pods") != nil {
		t.Fatal("an event is held before any pause")
	}
	b.admit(&Record{Request: call.Request{Verb: call.Create, Resource: "pods", Caller: call.ByTest}, Holdable: AtTestWrite}, false, nil)
	b.paused = true
	pod, secret := b.event("pods"), b.event("secrets")
	b.pass(2 * stall)
	if isOver(pod) || !isOver(secret) {
		t.Error("not just the Pod's event is held through the pause")
	}
}

func TestAStilledTestDoesNotPollWhileThingsLinger(t *testing.T) {
	b := lagging(t, func(o *Order) { o.Lingers, o.Stills = true, true })
	b.await(movable, time.Minute)
	released := b.event("pods")
	if polls := b.pass(stall - 10*time.Millisecond); polls > 0 || isOver(released) {
		t.Errorf("%d polls while the event should linger", polls)
	}
	if polls := b.pass(stall); polls == 0 || !isOver(released) {
		t.Error("the test stands still after the stall")
	}
}
