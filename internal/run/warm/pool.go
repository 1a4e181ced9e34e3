package warm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flakekit/flakekit/internal/run/proc"
)

// Options say how a pool runs its servers.
type Options struct {
	// Self is a program that calls StandIn as it starts.
	Self   string
	Family *proc.Family
	// CPUs is as in proc.Command.
	CPUs []int
}

// Pool answers the stand-ins.
type Pool struct {
	// Dir holds the stand-ins, the sockets and each pair's folder. Only the user can enter it.
	Dir    string
	disown func()

	listener net.Listener
	ctx      context.Context
	cancel   context.CancelFunc
	work     sync.WaitGroup
	stable   *stable
	crds     crdCache
	names    atomic.Int64

	mu       sync.Mutex
	links    int
	tenants  map[string]*tenant // by the URL of their etcd
	accounts map[string]*account
	// outgrown says, by a suite's folder, why it needs new servers from now on.
	outgrown map[string]error
	texts    map[query]string
}

// query is a flag with which a program only prints something.
type query struct {
	program
	flag string
}

type account struct {
	Account
	tenants int
}

// longestSocketDir leaves room for a socket's name in the 104 bytes that its path may have.
const longestSocketDir = 60

// Open returns a pool with no servers yet. It must be closed.
func Open(o Options) (*Pool, error) {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil || len(parent) > longestSocketDir {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, folderPrefix)
	if err != nil {
		return nil, err
	}
	p := &Pool{Dir: dir, tenants: map[string]*tenant{}, accounts: map[string]*account{}, outgrown: map[string]error{}, texts: map[query]string{}}
	err = p.advertise(dir, o.Self)
	if err == nil {
		p.listener, err = net.Listen("unix", p.socket())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("preparing warm servers: %w", err), os.RemoveAll(dir))
	}
	p.disown = o.Family.Own(dir)
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.stable = newStable(p.ctx, o, p.newPath)
	p.work.Go(func() { accept(p.listener, p.serve) })
	return p, nil
}

const folderPrefix = "flakekit-warm"

func (p *Pool) socket() string { return filepath.Join(p.Dir, "pool") }

// advertise makes the stand-ins in a folder come to this pool.
func (p *Pool) advertise(dir, self string) error {
	return errors.Join(placeStandIns(dir, self), relink(p.socket(), filepath.Join(dir, socketLink)))
}

// newPath returns one in the pool's folder that has never been used.
func (p *Pool) newPath() string { return filepath.Join(p.Dir, strconv.FormatInt(p.names.Add(1), 10)) }

// Close ends the servers, leased or not.
func (p *Pool) Close() error {
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	_ = p.listener.Close()
	p.work.Wait()
	p.stable.close()
	p.disown()
	return os.RemoveAll(p.Dir)
}

func (p *Pool) serve(conn net.Conn) {
	defer conn.Close()
	if !p.enter() {
		return
	}
	defer p.leave()
	l, r := newLink(conn), request{}
	release := context.AfterFunc(p.ctx, func() { _ = conn.Close() })
	defer release()
	if l.decoder.Decode(&r) != nil {
		return
	}
	switch {
	case r.Ask == askStop:
		release()
		l.answer(reply{Servers: p.stable.list()})
		p.cancel()
	case r.Protocol != protocol:
	case r.Ask == askList:
		l.answer(reply{Servers: p.stable.list()})
	case r.Ask == askHold:
		l.answer(reply{})
		l.awaitEnd()
	case r.Ask == askAccount:
		l.answer(reply{Account: p.Settle(r.Run)})
	case r.Ask == askToTell:
		p.charge(r.Run, func(a *account) { a.Trouble = r.Trouble })
		l.answer(reply{})
	case r.Ask == askText:
		l.answer(reply{Text: p.textOf(query{r.Program, r.Args[0]})})
	case r.Program.Name == etcd:
		p.serveEtcd(l, r)
	default:
		p.serveAPI(l, r)
	}
}

// enter counts a link, unless the pool is closing.
func (p *Pool) enter() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return false
	}
	p.links++
	p.work.Add(1)
	return true
}

func (p *Pool) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links--
	p.work.Done()
}

// textOf saves each run two starts of the real programs, whose flags envtest asks for. It returns "" if that fails.
func (p *Pool) textOf(q query) string {
	p.mu.Lock()
	text := p.texts[q]
	p.mu.Unlock()
	if text != "" {
		return text
	}
	out, err := exec.CommandContext(p.ctx, q.Path, q.flag).CombinedOutput()
	if err != nil {
		return ""
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.texts[q] = string(out)
	return string(out)
}

// charge changes a run's account.
func (p *Pool) charge(run string, change func(*account)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.accounts[run] == nil {
		p.accounts[run] = &account{}
	}
	change(p.accounts[run])
}

// tell notes why a run gets new servers.
func (p *Pool) tell(run string, reason error) {
	p.charge(run, func(a *account) {
		if !slices.Contains(a.Reasons, reason.Error()) {
			a.Reasons = append(a.Reasons, reason.Error())
		}
	})
}

// settleTimeout is for a command that has left a suite running behind it.
const settleTimeout = 2 * time.Second

// Settle returns the account of a run that has ended, and forgets it.
func (p *Pool) Settle(run string) (final Account) {
	ctx, cancel := context.WithTimeout(p.ctx, settleTimeout)
	defer cancel()
	_ = until(ctx, func() (err error) {
		p.charge(run, func(a *account) {
			final = a.Account
			if a.tenants > 0 {
				err = errors.New("a lease goes on")
			}
		})
		return err
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.accounts, run)
	return final
}
