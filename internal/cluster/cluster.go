// Package cluster gives an API server what a cluster has besides: the real kube-controller-manager, and a stand-in for the
// scheduler and the kubelet. All their requests go through one RoundTripper of the caller's, where a hunt can see them.
//
// It is compiled into other people's suites, as the probe is, and keeps to the same limits.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"
)

// Options say what to start.
type Options struct {
	// Server is the API server's URL, and Transport reaches that as an administrator.
	Server    string
	Transport http.RoundTripper
	// Program is the path of kube-controller-manager.
	Program     string
	Controllers []Controller
	// Died is called if a program ends by itself, once Start has returned.
	Died func(error)
}

// Cluster is the running controllers.
type Cluster struct {
	Options
	api api
	// ctx ends with Stop or, with a cause, when a program dies.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	working sync.WaitGroup
	relay   *relay
	claimed []Controller
}

var errStopped = errors.New("the controllers have been stopped")

// Start returns when the controllers are at work. It leaves out those that another Cluster runs for the same server, as
// when a suite asks for what --controllers has given it already.
func Start(ctx context.Context, o Options) (*Cluster, error) {
	c := &Cluster{Options: o, api: api{o.Server, o.Transport}}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	starting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	if err := c.start(starting); err != nil {
		if c.ctx.Err() != nil {
			err = context.Cause(c.ctx)
		}
		c.Stop()
		return nil, fmt.Errorf("starting Kubernetes' controllers: %w", err)
	}
	context.AfterFunc(c.ctx, func() {
		if err := context.Cause(c.ctx); !errors.Is(err, errStopped) {
			o.Died(err)
		}
	})
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	if c.relay, err = newRelay(c.api); err != nil {
		return err
	}
	for _, controller := range c.Controllers {
		if sets[controller].names == nil {
			return fmt.Errorf("there is no controller %q", controller)
		}
		claimed, err := c.claim(ctx, controller)
		if err != nil {
			return err
		}
		if claimed && !slices.Contains(c.claimed, controller) {
			c.claimed = append(c.claimed, controller)
		}
	}
	var others set
	for _, controller := range c.claimed {
		if controller != GarbageCollector {
			others.names, others.watches = append(others.names, sets[controller].names...), append(others.watches, sets[controller].watches...)
		}
	}
	if others.names != nil {
		c.work(func() { c.manage(c.ctx, managerRoute, others.names) })
	}
	if slices.Contains(c.claimed, Workloads) {
		c.work(func() { newKubelet(c.api).run(c.ctx) })
	}
	if slices.Contains(c.claimed, GarbageCollector) {
		if err := c.startCollector(ctx); err != nil {
			return err
		}
	}
	return poll(ctx, func() (bool, error) { return c.relay.isWatching(others.watches), nil })
}

func (c *Cluster) work(job func()) {
	c.working.Add(1)
	go func() {
		defer c.working.Done()
		job()
	}()
}

// Stop returns when the programs have ended. It may be called more than once.
func (c *Cluster) Stop() {
	c.cancel(errStopped)
	c.working.Wait()
	if c.relay != nil {
		c.relay.close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, controller := range c.claimed {
		_ = c.api.send(ctx, http.MethodDelete, leases+"/"+claimOf(controller), nil, nil) // The server may have gone.
	}
	c.claimed = nil
}

// longestStart is for a busy machine.
const longestStart = 2 * time.Minute

// StartAsked starts those that Variable names, if any. One that dies ends the process.
func StartAsked(server string, transport http.RoundTripper) (stop func(), err error) {
	controllers, err := Parse(os.Getenv(Variable))
	if err != nil || len(controllers) == 0 {
		return func() {}, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), longestStart)
	defer cancel()
	o := Options{Server: server, Transport: transport, Program: os.Getenv(ProgramVariable), Controllers: controllers, Died: Panic}
	if err := checkVersion(ctx, api{server, transport}, o.Program); err != nil {
		return nil, err
	}
	c, err := Start(ctx, o)
	if err != nil {
		return nil, err
	}
	return c.Stop, nil
}

// Panic is the Died of a test binary, which has no other way to fail whichever test is running.
func Panic(err error) { panic(err) }

func poll(ctx context.Context, done func() (bool, error)) error {
	for {
		if is, err := done(); is || err != nil {
			return err
		}
		if !pause(ctx, 20*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// pause returns false if the context ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
