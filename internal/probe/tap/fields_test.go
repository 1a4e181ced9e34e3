package tap

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"

	"github.com/flakekit/flakekit/internal/inject"
	"github.com/flakekit/flakekit/internal/probe"
)

func encode(t testing.TB, object runtime.Object, mediaType string) []byte {
	var buf bytes.Buffer
	err := json.NewEncoder(&buf).Encode(object)
	if inject.IsProtobuf(mediaType) {
		buf.Reset()
		err = protobuf.NewSerializer(nil, nil).Encode(object, &buf)
	}
	if err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

func TestChangedFields(t *testing.T) {
	const asJSON, asProtobuf = runtime.ContentTypeJSON, runtime.ContentTypeProtobuf
	secret := &corev1.Secret{TypeMeta: metav1.TypeMeta{Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{UID: "s"}, Data: map[string][]byte{"a": {1}, "b": {2}}}
	deployment := &appsv1.Deployment{TypeMeta: metav1.TypeMeta{Kind: "Deployment"}, ObjectMeta: metav1.ObjectMeta{UID: "d"}}
	var s snapshots
	for i, c := range []struct {
		object interface {
			runtime.Object
			metav1.Object
		}
		mediaType string
		change    func()
		want      []string
	}{
		{secret, asProtobuf, func() {}, nil},
		{secret, asProtobuf, func() { secret.Data["b"] = []byte{3} }, []string{"data.b"}},
		{secret, asProtobuf, func() { delete(secret.Data, "a") }, []string{"data.a"}},
		{secret, asJSON, func() { secret.Finalizers = []string{"x"} }, []string{"metadata.finalizers"}},
		{secret, asJSON, func() { secret.Generation++ }, nil},
		{deployment, asJSON, func() { deployment.Status.Conditions = []appsv1.DeploymentCondition{{Type: "A"}, {Type: "B"}} }, nil},
		{deployment, asJSON, func() { deployment.Status.Conditions[1].Status = "True" }, []string{"status.conditions[B]"}},
		{deployment, asProtobuf, func() { deployment.Labels = map[string]string{"app": "x"} }, []string{"metadata.labels.app"}},
		{deployment, asProtobuf, func() { deployment.Status.Replicas = 300 }, []string{"status.#2"}},
	} {
		c.change()
		c.object.SetResourceVersion(strconv.Itoa(i + 1))
		data := encode(t, c.object, c.mediaType)
		if got, _ := s.update(inject.DecodeMeta(data, c.mediaType), data, c.mediaType); !slices.Equal(got, c.want) {
			t.Errorf("write %d changed %v, want %v", i+1, got, c.want)
		}
	}
}

func TestMarksAreWhatAWriteNewlySets(t *testing.T) {
	var s snapshots
	d := &appsv1.Deployment{TypeMeta: metav1.TypeMeta{Kind: "Deployment", APIVersion: "apps/v1"}, ObjectMeta: metav1.ObjectMeta{UID: "1"}}
	for i, c := range []struct {
		change func()
		want   []probe.Mark
	}{
		{func() { d.Finalizers = []string{"a"} }, nil}, // Nothing is known of the object before its first write.
		{func() { d.Finalizers = []string{"a", "b"} }, []probe.Mark{{Field: probe.FinalizersField, Value: "b"}}},
		{func() { d.Finalizers = []string{"b"} }, nil},
		{func() {
			d.Status.Replicas, d.Status.Conditions = 1, []appsv1.DeploymentCondition{{Type: "A", Status: "False"}}
		}, []probe.Mark{{Field: "status.conditions[A]", Value: "False"}, {Field: "status.replicas"}}},
		{func() { d.Status.Replicas, d.Status.Conditions[0].Reason = 2, "Other" }, nil},
		{func() { d.Status.Conditions[0].Status = "True" }, []probe.Mark{{Field: "status.conditions[A]", Value: "True"}}},
	} {
		c.change()
		d.SetResourceVersion(strconv.Itoa(i + 1))
		data := encode(t, d, runtime.ContentTypeJSON)
		if _, got := s.update(inject.DecodeMeta(data, runtime.ContentTypeJSON), data, runtime.ContentTypeJSON); !slices.Equal(got, c.want) {
			t.Errorf("write %d has the marks %v, want %v", i+1, got, c.want)
		}
	}
}

func FuzzProtobufFields(f *testing.F) {
	f.Add(inject.Unwrap(encode(f, &corev1.ConfigMap{Data: map[string]string{"a": "b"}}, runtime.ContentTypeProtobuf)).Raw)
	f.Add([]byte{0x12, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01})
	f.Fuzz(func(t *testing.T, message []byte) {
		total := 0
		eachField(message, func(f field) { total += len(f.value) + 1 })
		if total > len(message) {
			t.Errorf("%d bytes of fields in a message of %d", total, len(message))
		}
		(&snapshot{fields: map[string]uint32{}}).addProtobuf("ConfigMap", message)
		describeEvent(&probe.Record{}, message)
		for _, protobuf := range []bool{true, false} {
			all := leavesOf(body{data: message, protobuf: protobuf})
			if changes := all.since(all); changes != nil {
				t.Errorf("it differs from itself in %v", changes)
			}
		}
		itemsOf(message, runtime.ContentTypeJSON)
		itemsOf(append([]byte("k8s\x00"), message...), runtime.ContentTypeProtobuf)
	})
}
