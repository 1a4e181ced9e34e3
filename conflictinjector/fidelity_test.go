package conflictinjector_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ci "github.com/flakekit/flakekit/conflictinjector"
	ts "github.com/flakekit/flakekit/internal/testserver"
	"github.com/flakekit/flakekit/testkit/testenv"
)

// These tests provoke from the real server each answer that the injector makes
// up, and compare the two as each kind of client sees them.

var configMaps = corev1.SchemeGroupVersion.WithResource("configmaps")

// A flavour is one kind of client, writing and watching ConfigMaps.
type flavour struct {
	write func(cfg *rest.Config, cm *corev1.ConfigMap) error // an update if it has a version
	watch func(cfg *rest.Config, namespace, version string) (watch.Interface, error)
}

func eachFlavour(t *testing.T, test func(*testing.T, rig, flavour)) {
	ctx := t.Context()
	for name, f := range map[string]flavour{
		"controller-runtime": {
			func(cfg *rest.Config, cm *corev1.ConfigMap) error {
				if cm.ResourceVersion != "" {
					return ts.Client(t, cfg).Update(ctx, cm.DeepCopy())
				}
				return ts.Client(t, cfg).Create(ctx, cm.DeepCopy())
			},
			func(cfg *rest.Config, namespace, version string) (watch.Interface, error) {
				return ts.Client(t, cfg).Watch(ctx, &corev1.ConfigMapList{}, &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{ResourceVersion: version}})
			},
		},
		"protobuf clientset": {
			func(cfg *rest.Config, cm *corev1.ConfigMap) (err error) {
				if maps := protobufClientset(cfg).CoreV1().ConfigMaps(cm.Namespace); cm.ResourceVersion != "" {
					_, err = maps.Update(ctx, cm, metav1.UpdateOptions{})
				} else {
					_, err = maps.Create(ctx, cm, metav1.CreateOptions{})
				}
				return err
			},
			func(cfg *rest.Config, namespace, version string) (watch.Interface, error) {
				return protobufClientset(cfg).CoreV1().ConfigMaps(namespace).Watch(ctx, metav1.ListOptions{ResourceVersion: version})
			},
		},
		"dynamic": {
			func(cfg *rest.Config, cm *corev1.ConfigMap) (err error) {
				u := &unstructured.Unstructured{}
				ts.Must(t, ts.Env.Client.Scheme().Convert(cm, u, nil))
				if maps := dynamic.NewForConfigOrDie(cfg).Resource(configMaps).Namespace(cm.Namespace); cm.ResourceVersion != "" {
					_, err = maps.Update(ctx, u, metav1.UpdateOptions{})
				} else {
					_, err = maps.Create(ctx, u, metav1.CreateOptions{})
				}
				return err
			},
			func(cfg *rest.Config, namespace, version string) (watch.Interface, error) {
				return dynamic.NewForConfigOrDie(cfg).Resource(configMaps).Namespace(namespace).Watch(ctx, metav1.ListOptions{ResourceVersion: version})
			},
		},
	} {
		t.Run(name, func(t *testing.T) { test(t, newRig(t), f) })
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func around(cfg *rest.Config, f func(http.RoundTripper, *http.Request) (*http.Response, error)) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) { return f(next, req) })
	})
	return cfg
}

// answer is all that a client can see of a refusal.
type answer struct {
	Code                    int
	ContentType, RetryAfter string
	Status                  metav1.Status
}

// observe notes Retry-After and takes it away, so that client-go doesn't act on it.
func observe(cfg *rest.Config, request func(*rest.Config) error) answer {
	var a answer
	err := request(around(cfg, func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err == nil {
			a = answer{Code: resp.StatusCode, ContentType: resp.Header.Get("Content-Type"), RetryAfter: resp.Header.Get("Retry-After")}
			resp.Header.Del("Retry-After")
		}
		return resp, err
	}))
	if failure := (*apierrors.StatusError)(nil); errors.As(err, &failure) {
		a.Status = failure.ErrStatus
	}
	return a
}

func (r rig) madeUp(fault ci.Fault, request func(*rest.Config) error) answer {
	defer r.add(ci.Rule{Fault: fault}).Remove()
	return observe(r.cfg, request)
}

func generated(namespace string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "made-"}}
}

// until repeats a request until the server, which learns of new settings with a
// delay or fails only under contention, gives that code.
func (r rig) until(code int, cfg *rest.Config, request func(*rest.Config) error) (a answer) {
	r.THelper()
	r.Eventually(func() answer { a = observe(cfg, request); return a }).Should(HaveField("Code", code))
	return a
}

func TestPlainConflictIsLikeAStaleWrite(t *testing.T) {
	eachFlavour(t, func(t *testing.T, r rig, f flavour) {
		cm := ts.ConfigMap(t)
		cm.ResourceVersion = "1"
		update := func(cfg *rest.Config) error { return f.write(cfg, cm) }
		r.Expect(r.madeUp(ci.PlainConflict(), update)).To(Equal(r.until(409, ts.Env.Config, update)))
	})
}

func TestQuotaConflictIsLikeAQuotaUnderContention(t *testing.T) {
	eachFlavour(t, func(t *testing.T, r rig, f flavour) {
		namespace, hard := ts.Namespace(t), corev1.ResourceList{"configmaps": resource.MustParse("1M")}
		quota := ts.Create(t, &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "team"}, Spec: corev1.ResourceQuotaSpec{Hard: hard}})
		// No controller runs, and a quota is active only once it has a status.
		quota.Status = corev1.ResourceQuotaStatus{Hard: hard, Used: corev1.ResourceList{"configmaps": resource.MustParse("0")}}
		ts.Must(t, ts.Env.Client.Status().Update(t.Context(), quota))

		ctx, stop := context.WithCancel(t.Context())
		var writers sync.WaitGroup
		defer writers.Wait()
		defer stop()
		for writer := range 4 {
			writers.Go(func() {
				for i := 0; ctx.Err() == nil; i++ {
					_ = ts.Env.Client.Patch(ctx, quota.DeepCopy(), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{"w%d":"%d"}}}`, writer, i)))
				}
			})
		}
		create := func(cfg *rest.Config) error { return f.write(cfg, generated(namespace)) }
		r.Expect(r.madeUp(ci.QuotaConflict("team"), create)).To(Equal(r.until(409, ts.Env.Config, create)))
	})
}

// stalled sends requests whose body never comes, and asks the server to give up
// after that long.
func stalled(t *testing.T, cfg *rest.Config, timeout string) *rest.Config {
	return around(cfg, func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		body, w := io.Pipe()
		context.AfterFunc(t.Context(), func() { w.CloseWithError(context.Canceled) })
		req = req.Clone(t.Context())
		req.Body, req.GetBody, req.ContentLength = body, nil, -1
		req.URL.RawQuery = "timeout=" + timeout
		return next.RoundTrip(req)
	})
}

func TestTooManyRequestsIsLikeAFullServer(t *testing.T) {
	eachFlavour(t, func(t *testing.T, r rig, f flavour) {
		namespace := ts.Namespace(t)
		user := limitedUser(t, namespace, "create")
		create := func(cfg *rest.Config) error { return f.write(cfg, generated(namespace)) }
		// The server has room for one write. Of two that stall, one is turned away.
		answers := make(chan answer, 2)
		for range 2 {
			go func() { answers <- observe(stalled(t, user, "1m"), create) }()
		}
		r.Expect(r.madeUp(ci.TooManyRequests(time.Second), create)).To(Equal(<-answers))
	})
}

func TestTimeoutIsLikeARequestThatTakesTooLong(t *testing.T) {
	eachFlavour(t, func(t *testing.T, r rig, f flavour) {
		create := func(cfg *rest.Config) error { return f.write(cfg, generated("default")) }
		r.Expect(r.madeUp(ci.GatewayTimeout(0), create)).To(Equal(r.until(504, stalled(t, ts.Env.Config, "300ms"), create)))
	})
}

func closedPort(t *testing.T) string {
	// Binding without listening keeps anyone else from taking the port.
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	ts.Must(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	ts.Must(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(fd)
	ts.Must(t, err)
	return fmt.Sprint("127.0.0.1:", bound.(*syscall.SockaddrInet4).Port)
}

func TestInternalErrorIsLikeABrokenWebhook(t *testing.T) {
	namespace := ts.Namespace(t)
	ts.Create(t, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: namespace}, Webhooks: []admissionv1.ValidatingWebhook{{
		Name: "broken.flakekit.example", SideEffects: ptr.To(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
		ClientConfig:      admissionv1.WebhookClientConfig{URL: ptr.To("https://" + closedPort(t))},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
		Rules: []admissionv1.RuleWithOperations{{Operations: []admissionv1.OperationType{"CREATE"},
			Rule: admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}}}},
	}}})
	eachFlavour(t, func(_ *testing.T, r rig, f flavour) {
		create := func(cfg *rest.Config) error { return f.write(cfg, generated(namespace)) }
		want := r.until(500, ts.Env.Config, create)
		// Only the words for what went wrong inside differ.
		cause := &want.Status.Details.Causes[0].Message
		want.Status.Message, *cause = strings.Replace(want.Status.Message, *cause, "injected by flakekit", 1), "injected by flakekit"
		r.Expect(r.madeUp(ci.InternalError(0), create)).To(Equal(want))
	})
}

func TestUnavailableIsLikeAMissingAggregatedServer(t *testing.T) {
	r := newRig(t)
	service := &unstructured.Unstructured{}
	ts.Must(t, service.UnmarshalJSON([]byte(`{"apiVersion":"apiregistration.k8s.io/v1","kind":"APIService","metadata":{"name":"v1.gone.flakekit.example"},
		"spec":{"group":"gone.flakekit.example","version":"v1","groupPriorityMinimum":1,"versionPriority":1,"service":{"namespace":"default","name":"gone"}}}`)))
	ts.Create(t, service)
	defer func() { ts.Must(t, ts.Env.Client.Delete(t.Context(), service)) }()
	get := func(cfg *rest.Config) error {
		_, err := dynamic.NewForConfigOrDie(cfg).Resource(schema.GroupVersionResource{Group: "gone.flakekit.example", Version: "v1", Resource: "things"}).Get(t.Context(), "a", metav1.GetOptions{})
		return err
	}
	r.Expect(r.madeUp(ci.ServiceUnavailable(0), get)).To(Equal(r.until(503, ts.Env.Config, get)))
}

func TestWatchExpiredIsLikeATooOldVersion(t *testing.T) {
	// A server knows no history from before its start.
	restart, err := testenv.KillAPIServer(t.Context(), ts.Env.Environment)
	ts.Must(t, err)
	ts.Must(t, restart())
	eachFlavour(t, func(_ *testing.T, r rig, f flavour) {
		firstEvent := func(cfg *rest.Config) (watch.EventType, metav1.Status) {
			var w watch.Interface
			r.Eventually(func() error { w, err = f.watch(cfg, "default", "1"); return err }).Should(Succeed())
			defer w.Stop()
			var event watch.Event
			r.Eventually(w.ResultChan()).Should(Receive(&event))
			r.Eventually(w.ResultChan()).Should(BeClosed())
			status := apierrors.FromObject(event.Object).(*apierrors.StatusError).ErrStatus //nolint:errorlint // It is never wrapped.
			status.Message = regexp.MustCompile(`\(\d+\)`).ReplaceAllString(status.Message, "(the oldest kept)")
			return event.Type, status
		}
		wantType, want := firstEvent(ts.Env.Config)
		r.Expect(want.Code).To(BeEquivalentTo(410))
		rule := r.add(ci.Rule{Fault: ci.WatchExpired()})
		gotType, got := firstEvent(r.cfg)
		r.Expect(rule).To(ci.HaveFiredTimes(1))
		r.Expect(gotType).To(Equal(wantType))
		r.Expect(got).To(Equal(want))
	})
}

// shape lists the types in an error's chain, and what client-go makes of it.
func shape(err error) []string {
	list := []string{fmt.Sprint(utilnet.IsConnectionRefused(err), utilnet.IsConnectionReset(err), utilnet.IsProbableEOF(err))}
	for ; err != nil; err = errors.Unwrap(err) {
		list = append(list, fmt.Sprintf("%T", err))
		if op, ok := err.(*net.OpError); ok { //nolint:errorlint // The loop does the unwrapping.
			list = append(list, op.Op, op.Net, op.Err.Error())
		}
	}
	return list
}

func TestOutageIsLikeAClosedPort(t *testing.T) {
	eachFlavour(t, func(t *testing.T, r rig, f flavour) {
		down := rest.CopyConfig(ts.Env.Config)
		down.Host = "https://" + closedPort(t)
		want := f.write(down, generated("default"))
		r.Inject(t, ci.Rule{Fault: ci.Outage(0)})
		got := f.write(r.Wrap(down), generated("default"))
		r.Expect(shape(got)).To(Equal(shape(want)))
		r.Expect(got).To(MatchError(want.Error()))
	})
}

func TestLostResponseIsLikeAReset(t *testing.T) {
	eachFlavour(t, func(t *testing.T, r rig, f flavour) {
		// This server reads a whole request, and resets the connection.
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			_, _ = io.Copy(io.Discard, req.Body)
			conn, _, _ := http.NewResponseController(w).Hijack()
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
		}))
		defer server.Close()
		cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ts.Namespace(t), Name: "sample"}}
		want := f.write(&rest.Config{Host: server.URL}, cm)
		rule := r.Inject(t, ci.Rule{Fault: ci.LostResponse()})
		r.Expect(shape(f.write(r.cfg, cm))).To(Equal(shape(want)))
		r.Expect(f.write(r.cfg, cm)).To(MatchError(apierrors.IsAlreadyExists, "IsAlreadyExists"), "the first had committed")
		r.Expect(rule).To(ci.HaveFiredTimes(1))
	})
}

func TestClientGoRetriesOnlyWithRetryAfter(t *testing.T) {
	for name, fault := range map[string]func(time.Duration) ci.Fault{"429": ci.TooManyRequests, "500": ci.InternalError, "503": ci.ServiceUnavailable, "504": ci.GatewayTimeout} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, cm := newRig(t), ts.ConfigMap(t)
			r.Inject(t, ci.Rule{Fault: fault(0), Times: 1})
			r.Expect(r.client.Update(t.Context(), cm)).To(MatchError(func(err error) bool {
				var failure apierrors.APIStatus
				return errors.As(err, &failure) && fmt.Sprint(failure.Status().Code) == name
			}, "has that code"))
			r.Inject(t, ci.Rule{Fault: fault(time.Second), Times: 1})
			r.Expect(r.client.Update(t.Context(), cm)).To(Succeed())
		})
	}
}
