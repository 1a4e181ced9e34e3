//go:build corpus

package timing

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onsi/gomega"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// sensible is a timeout that twelve of the hunt's stalls in a row would overrun.
var sensible = 28 * hope

const poll = 20 * time.Millisecond

var errGaveUp = errors.New("gave up")

// A waiter returns when done does, or after the sensible time.
type waiter func(done func() bool) error

func withGomega(done func() bool) (err error) {
	gomega.NewGomega(func(string, ...int) { err = errGaveUp }).Eventually(done, sensible, poll).Should(gomega.BeTrue())
	return err
}

func withWait(done func() bool) error {
	return wait.PollUntilContextTimeout(ctx, poll, sensible, true, func(context.Context) (bool, error) { return done(), nil })
}

func withOldWait(done func() bool) error {
	return wait.Poll(poll, sensible, func() (bool, error) { return done(), nil })
}

type quiet struct{}

func (quiet) Errorf(string, ...any) {}

func withTestify(done func() bool) error {
	if !assert.Eventually(quiet{}, done, sensible, poll) {
		return errGaveUp
	}
	return nil
}

func withTestifyCollect(done func() bool) error {
	if !assert.EventuallyWithT(quiet{}, func(c *assert.CollectT) { assert.True(c, done()) }, sensible, poll) {
		return errGaveUp
	}
	return nil
}

func byHand(done func() bool) error {
	for start := time.Now(); !done(); time.Sleep(poll) {
		if time.Since(start) > sensible {
			return errGaveUp
		}
	}
	return nil
}

// soundWaits calls declare with a sound test for each way of waiting through twelve reconciles.
func soundWaits(prefix string, declare func(name string, test func() error)) {
	for i, way := range []struct {
		name string
		waiter
		silent bool
	}{
		{"with Gomega", withGomega, false}, {"with wait", withWait, false}, {"with testify", withTestify, false},
		{"by hand", byHand, false}, {"by hand on a cache", byHand, true},
	} {
		declare(way.name, func() error {
			cm := ask(fmt.Sprint(prefix, i), "stages")
			if way.silent {
				return way.waiter(func() bool {
					seen := (&corev1.ConfigMap{ObjectMeta: cm.ObjectMeta})
					return has(cached, seen) && seen.Data["result"] != ""
				})
			}
			return way.waiter(func() bool { return result(cm) != "" })
		})
	}
}
