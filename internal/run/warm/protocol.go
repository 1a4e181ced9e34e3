package warm

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"time"
)

// protocol changes with the messages below, since a keeper may outlive an upgrade. Every version takes askStop.
const protocol = 1

// socketLink, beside the stand-ins, points to the pool's socket. A socket's own path must be short.
const socketLink = "socket"

type question string

const (
	askStart   question = "start"
	askLeave   question = "leave"
	askText    question = "text"
	askToTell  question = "tell"
	askHold    question = "hold"
	askAccount question = "account"
	askList    question = "list"
	askStop    question = "stop"
)

// request opens a connection to a pool. A stand-in that has asked to start holds that for as long as it lives,
// and asks to leave if it is told to end.
type request struct {
	Protocol int
	Ask      question
	// Run is the name of the Account.
	Run string
	// Program is the real one, and the rest is how the suite has started it.
	Program   program
	Args, Env []string
	Dir       string
	// Attached says that the suite takes the program's output.
	Attached bool
	// Trouble goes with askToTell, into the Account.
	Trouble string
}

// reply answers a request. A stand-in may get a second one, which makes it real.
type reply struct {
	// Socket is where a stand-in passes its connections. With none, it turns into the real program.
	Socket string
	// Text is what the real program prints for --help or --version.
	Text    string
	Account Account
	Servers []Server
}

// program is one version of a file.
type program struct {
	Name, Path string
	Size       int64
	Modified   int64
}

// Account is what one run or command has had of a pool.
type Account struct {
	Leases int
	// CPU is what the servers have spent on those leases.
	CPU time.Duration
	// Reasons say why it got new servers, if it did.
	Reasons []string
	// Trouble says why a stand-in has given up: it found no program to stand in for, or a controller has died.
	Trouble string
}

// Server describes a pair that a pool holds.
type Server struct {
	// Program is the path of kube-apiserver, and PID its process.
	Program string
	PID     int
	Memory  uint64
	Leases  int
	// Tenant is the folder of the suite that has it. If there is none, it has been idle since Idle.
	Tenant string
	Idle   time.Time
}

// link is a connection between a pool and its client.
type link struct {
	net.Conn
	decoder *json.Decoder
}

func newLink(conn net.Conn) link { return link{conn, json.NewDecoder(conn)} }

func (l link) answer(r reply) { _ = json.NewEncoder(l).Encode(r) } // A client that has gone needs none.

// awaitEnd returns once the other side has asked to leave, or has gone without a word.
func (l link) awaitEnd() (asked bool) { return l.decoder.Decode(new(request)) == nil }

// ask sends a request to the pool whose stand-ins are in dir. Without an error, the caller must close the link.
func ask(ctx context.Context, dir string, r request) (l link, answer reply, err error) {
	socket, err := socketOf(dir)
	if err != nil {
		return l, answer, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return l, answer, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	l, r.Protocol = newLink(conn), protocol
	err = json.NewEncoder(l).Encode(r)
	if err == nil {
		err = l.decoder.Decode(&answer)
	}
	if err != nil {
		_ = l.Close()
	}
	return l, answer, err
}

// askOnce is ask for a question that holds no link.
func askOnce(ctx context.Context, dir string, r request) (reply, error) {
	l, answer, err := ask(ctx, dir, r)
	if err != nil {
		return answer, err
	}
	return answer, l.Close()
}

// splice joins a connection to a socket, until either ends. read has what is to be read from the connection.
func splice(conn net.Conn, read io.Reader, socket string) { spliceTo(conn, read, "unix", socket) }

func spliceTo(conn net.Conn, read io.Reader, network, address string) {
	defer conn.Close()
	other, err := net.Dial(network, address)
	if err != nil {
		return
	}
	defer other.Close()
	go func() {
		_, _ = io.Copy(other, read)
		_ = other.(interface{ CloseWrite() error }).CloseWrite()
	}()
	_, _ = io.Copy(conn, other)
}

// accept hands each of a listener's connections to a goroutine, until the listener is closed.
func accept(listener net.Listener, serve func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go serve(conn)
	}
}
