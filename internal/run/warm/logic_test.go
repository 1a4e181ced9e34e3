package warm

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestWhoGetsALease(t *testing.T) {
	store := request{Program: program{Name: etcd}, Args: strings.Fields("--data-dir=/none/k8s_test_framework_1 --listen-client-urls=http://127.0.0.1:1 --listen-peer-urls=http://127.0.0.1:2")}
	api := request{Program: program{Name: apiServer}, Args: strings.Fields(`--authorization-mode=RBAC --bind-address=127.0.0.1 --secure-port=3 --cert-dir=/c
		--client-ca-file=/c/ca --service-account-key-file=/c/a --service-account-signing-key-file=/c/b --service-account-issuer=https://127.0.0.1:3/`)}
	with := func(r request, arg string) request {
		r.Args = append(slices.DeleteFunc(slices.Clone(r.Args), func(other string) bool { return nameOf(other) == nameOf(arg) }), arg)
		return r
	}
	g := NewWithT(t)
	g.Expect(checkEtcd(store)).To(Succeed())
	g.Expect(checkPair(store, with(api, "--feature-gates=A=true"))).To(Succeed())
	for arg, want := range map[string]string{
		"--audit-policy-file=/p":           "--audit-policy-file",
		"--encryption-provider-config=/p":  "--encryption-provider-config",
		"--service-account-key-file=/k":    "its own --service-account-key-file",
		"--service-account-issuer=x":       "issuer",
		"--bind-address=0.0.0.0":           "loopback",
		"--authorization-mode=AlwaysAllow": "RBAC",
	} {
		g.Expect(checkPair(store, with(api, arg))).To(MatchError(ContainSubstring(want)))
	}
	g.Expect(checkPair(with(store, "--data-dir=/mine"), api)).To(MatchError(ContainSubstring("folder")))
	g.Expect(checkEtcd(with(store, "--max-request-bytes=1"))).To(MatchError(ContainSubstring("--max-request-bytes")))

	reversed := with(api, "--secure-port=4")
	slices.Reverse(reversed.Args)
	g.Expect(modelOf(store, reversed)).To(Equal(modelOf(store, api)))
	g.Expect(modelOf(store, with(api, "--feature-gates=A=true"))).NotTo(Equal(modelOf(store, api)))
}

func TestResourceOf(t *testing.T) {
	for path, want := range map[string]string{
		"/api/v1/namespaces/a":                         "/api/v1/namespaces [a]",
		"/api/v1/namespaces/a/finalize":                "/api/v1/namespaces [a finalize]",
		"/api/v1/namespaces/a/serviceaccounts/b/token": "/api/v1/serviceaccounts [b token]",
		"/apis/apps/v1/namespaces/a/deployments":       "/apis/apps/v1/deployments []",
		"/apis/storage.k8s.io/v1/storageclasses/a/":    "/apis/storage.k8s.io/v1/storageclasses [a]",
	} {
		r, rest := resourceOf(path)
		NewWithT(t).Expect(fmt.Sprint(r.path(), " ", rest)).To(Equal(want))
	}
}

func FuzzResourceOf(f *testing.F) {
	f.Add("/api/v1/namespaces/a/pods/b")
	f.Add("/apis/")
	f.Fuzz(func(t *testing.T, path string) {
		if r, _ := resourceOf(path); !strings.Contains(path, r.name) {
			t.Errorf("%q has no %q", path, r.name)
		}
	})
}

func TestRepairsLeadToTheBaseline(t *testing.T) {
	g, random := NewWithT(t), rand.New(rand.NewPCG(1, 0))
	for range 500 {
		var b baseline
		want, now := map[string]int64{}, map[string]int64{}
		for letter := 'a'; letter < 'm'; letter++ {
			key := string(letter)
			if random.IntN(2) == 0 {
				b.entries, want[key] = append(b.entries, entry{Key: []byte(key), Modified: 1}), 1
			}
			if modified := random.Int64N(3); modified > 0 {
				now[key] = modified
			}
		}
		now["compact_rev_key"], want["compact_rev_key"] = 2, 2
		var entries []entry
		for _, key := range slices.Sorted(maps.Keys(now)) {
			entries = append(entries, entry{Key: []byte(key), Modified: now[key]})
		}
		operations, restored := b.repairs(entries, isServersOwn)
		for _, o := range operations {
			if o.Put != nil {
				now[string(o.Put.Key)] = 1
				continue
			}
			inside := func(key []byte) bool {
				return bytes.Compare(o.Delete.Key, key) <= 0 && bytes.Compare(key, o.Delete.End) < 0
			}
			maps.DeleteFunc(now, func(key string, _ int64) bool { return inside([]byte(key)) })
			g.Expect(restored).NotTo(ContainElement(HaveField("Key", Satisfy(inside))))
		}
		g.Expect(now).To(Equal(want))
	}
}

func TestOtherUsersAreKeptOut(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	g.Expect(err).NotTo(HaveOccurred())
	defer client.Close()
	conn, err := listener.Accept()
	g.Expect(err).NotTo(HaveOccurred())
	defer conn.Close()
	g.Expect(comesFrom(conn, os.Getuid())).To(BeTrue())
	g.Expect(comesFrom(conn, os.Getuid()+1)).To(BeFalse())

	pool := filepath.Join(dir, "pool")
	g.Expect(os.Mkdir(pool, 0o700)).To(Succeed())
	g.Expect(relink(filepath.Join(pool, "socket"), filepath.Join(dir, socketLink))).To(Succeed())
	g.Expect(socketOf(dir)).To(HavePrefix(pool))
	g.Expect(os.Chmod(pool, 0o755)).To(Succeed())
	g.Expect(socketOf(dir)).Error().To(MatchError(ContainSubstring("not yours alone")))
}

// Many suites delete every kind that they might have made after each test.
func TestOnlyWritesThatLeaveSomethingEndAPair(t *testing.T) {
	for request, outlasts := range map[string]bool{
		"DELETE /api/v1/namespaces/a/limitranges":                    false,
		"DELETE /api/v1/namespaces/a/resourcequotas/b":               false,
		"POST /api/v1/namespaces/a/configmaps":                       false,
		"POST /api/v1/namespaces/a/limitranges":                      true,
		"DELETE /apis/flowcontrol.apiserver.k8s.io/v1/flowschemas/b": true,
	} {
		method, path, _ := strings.Cut(request, " ")
		target, _ := resourceOf(path)
		NewWithT(t).Expect(target.outlastsReset(method)).To(Equal(outlasts), request)
	}
}
