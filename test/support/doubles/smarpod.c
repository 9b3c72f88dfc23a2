/* A double of the vendor's SmarPod library: its signatures, its status codes and its quirks, over an ideal stage.
 * Functions named Double_ are for the tests only. */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef unsigned u;
typedef struct { double x, y, z, rx, ry, rz; } Pose;
enum { HANDLE = 7, MODEL = 10001, WRONG_MODEL = 10003 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static double from[6], to[6], started, duration, speed = 0.001, pivot[3];
static int open_handles, referenced, sensors, blocked, disconnected, moves, fixed_pivot;
static volatile int referencing;
/* As another program left them. Open resets none. */
static double acceleration = 1e-4, coordinate_system[6] = {0, 0, 0.00025, 0, 7.5, -3}, axes_orientation[3];
static int acceleration_control = 1, speed_control;
static u max_frequency = 300, homing_frequency;

static double get_time_s(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

static void get_true_pose(double *pose) {
    double fraction = duration > 0 ? fmin(1, (get_time_s() - started) / duration) : 1;
    for (int i = 0; i < 6; i++) pose[i] = from[i] + fraction * (to[i] - from[i]);
}

static void stop_stage(void) {
    double current[6];
    get_true_pose(current);
    memcpy(to, current, sizeof to);
    duration = 0;
}

/* A stage point p goes to T + P + R (p - P), so the pose about the origin is T + P - R P. */
static void compensate_pivot(double *pose, double sign) {
    double p[3] = {pivot[0], pivot[1], pivot[2]};
    for (int axis = 0; axis < 3; axis++) {
        double a = pose[3 + axis] * M_PI / 180, first = p[(axis + 1) % 3], second = p[(axis + 2) % 3];
        p[(axis + 1) % 3] = cos(a) * first - sin(a) * second;
        p[(axis + 2) % 3] = sin(a) * first + cos(a) * second;
    }
    for (int i = 0; i < 3; i++) pose[i] += sign * (pivot[i] - p[i]);
}

static int is_reachable(const double *pose) {
    static const double travel[6] = {0.01, 0.01, 0.005, 10, 10, 17};
    for (int i = 0; i < 6; i++) if (!(fabs(pose[i]) <= travel[i])) return 0;
    return 1;
}

#define CHECK(id) if (id != HANDLE || !open_handles) return 501; if (disconnected) return 5
#define CHECK_READY(id) CHECK(id); if (!sensors) return 510; if (!referenced) return 550
#define LOCKED(code) pthread_mutex_lock(&lock); code; pthread_mutex_unlock(&lock)

u Smarpod_Open(u *id, u model, const char *locator, const char *options) {
    if (strncmp(locator, "usb:", 4) && strncmp(locator, "network:", 8)) return 9;
    if (options[0]) return 4;
    if (disconnected || open_handles) return 3;
    if (model != MODEL && model != WRONG_MODEL) return 503;
    *id = HANDLE, open_handles++, sensors = 0, fixed_pivot = 1;
    pivot[0] = pivot[1] = 0, pivot[2] = -0.02;
    if (getenv("SMARPOD_DOUBLE_REFERENCED")) referenced = 1;
    return model == WRONG_MODEL ? 512 : 0;
}

u Smarpod_Close(u id) { if (id != HANDLE || !open_handles) return 501; open_handles--; return 0; }
u Smarpod_SetSensorMode(u id, u mode) { CHECK(id); sensors = mode; return 0; }
u Smarpod_SetSpeed(u id, int on, double v) { CHECK(id); if (!on || !(v > 0 && v <= 0.005)) return 4; speed = v, speed_control = on; return 0; }
u Smarpod_Set_ui(u id, u property, u value) { CHECK(id); if (property == 1010) fixed_pivot = value; else if (property == 1020) homing_frequency = value; else return 6; return 0; }
u Smarpod_GetSpeed(u id, int *on, double *v) { CHECK(id); *on = speed_control, *v = speed; return 0; }
u Smarpod_SetAcceleration(u id, int on, double a) { CHECK(id); acceleration_control = on; if (on) acceleration = a; return 0; }
u Smarpod_GetAcceleration(u id, int *on, double *a) { CHECK(id); *on = acceleration_control, *a = acceleration; return 0; }
u Smarpod_SetMaxFrequency(u id, u hz) { CHECK(id); if (hz < 1 || hz > 18500) return 4; max_frequency = hz; return 0; }
u Smarpod_GetMaxFrequency(u id, u *hz) { CHECK(id); *hz = max_frequency; return 0; }
u Smarpod_GetCoordinateSystem(u id, Pose *pose) { CHECK(id); memcpy(pose, coordinate_system, sizeof *pose); return 0; }
u Smarpod_SetPivot(u id, const double *p) { CHECK(id); memcpy(pivot, p, sizeof pivot); return 0; }
u Smarpod_GetPivot(u id, double *p) { CHECK(id); memcpy(p, pivot, sizeof pivot); return 0; }
u Smarpod_IsReferenced(u id, int *result) { CHECK(id); *result = referenced; return 0; }
u Smarpod_Stop(u id) { CHECK(id); referencing = 0; LOCKED(stop_stage()); return 0; }
u Smarpod_StopAndHold(u id, u ms) { CHECK_READY(id); if (ms > 60000) return 4; LOCKED(stop_stage()); return 0; }

static int is_zero(const double *values, int count) {
    for (int i = 0; i < count; i++) if (values[i]) return 0;
    return 1;
}

u Smarpod_SetCoordinateSystem(u id, const Pose *pose) {
    CHECK(id);
    if (!is_zero(axes_orientation, 3)) return 1;
    memcpy(coordinate_system, pose, sizeof *pose);
    return 0;
}

u Smarpod_SetAxesOrientation(u id, double rx, double ry, double rz) {
    CHECK(id);
    if (!is_zero(coordinate_system, 6)) return 1;
    axes_orientation[0] = rx, axes_orientation[1] = ry, axes_orientation[2] = rz;
    return 0;
}

u Smarpod_GetAxesOrientation(u id, double *rx, double *ry, double *rz) {
    CHECK(id);
    *rx = axes_orientation[0], *ry = axes_orientation[1], *rz = axes_orientation[2];
    return 0;
}

u Smarpod_FindReferenceMarks(u id) {
    static const double pose_after_homing[6] = {0.0012, -0.0015, 0.0003, 1.1, -1.4, 0.6};
    CHECK(id);
    referenced = 0, referencing = 1;
    for (int i = 0; i < 50 && referencing; i++) usleep(10000);
    if (!referencing) return 514;
    LOCKED(memcpy(to, pose_after_homing, sizeof to); duration = 0);
    referenced = 1, referencing = 0;
    return 0;
}

u Smarpod_IsPoseReachable(u id, const Pose *pose, int *result) {
    double goal[6];
    CHECK(id);
    memcpy(goal, pose, sizeof goal);
    compensate_pivot(goal, 1);
    *result = is_reachable(goal);
    return 0;
}

u Smarpod_Move(u id, const Pose *pose, u hold_ms, int wait) {
    double goal[6], current[6], squared_distance = 0;
    CHECK_READY(id);
    if (hold_ms > 60000 || wait || fixed_pivot) return 4; /* neither waiting nor the fixed pivot is modeled */
    memcpy(goal, pose, sizeof goal);
    compensate_pivot(goal, 1);
    if (!is_reachable(goal)) return 551;
    moves++;
    if (blocked) return 0; /* a move that does not wait never reports its failure */
    LOCKED(
        get_true_pose(current);
        for (int i = 0; i < 6; i++) squared_distance += pow((goal[i] - current[i]) * (i < 3 ? 1 : 0.02 * M_PI / 180), 2);
        memcpy(from, current, sizeof from); memcpy(to, goal, sizeof to);
        started = get_time_s(); duration = sqrt(squared_distance) / speed);
    return 0;
}

u Smarpod_GetPose(u id, Pose *pose) {
    CHECK_READY(id);
    LOCKED(get_true_pose((double *)pose));
    compensate_pivot((double *)pose, -1);
    return 0;
}

void Double_TruePose(double *pose) { LOCKED(get_true_pose(pose)); }
void Double_RotateAxes(void) { memset(coordinate_system, 0, sizeof coordinate_system); axes_orientation[2] = 90; }
void Double_EnableAcceleration(void) { acceleration_control = 1; }
u Double_HomingFrequency(void) { return homing_frequency; }
void Double_Block(int on) { blocked = on; }
void Double_Cut(int on) { disconnected = on; }
int Double_OpenHandles(void) { return open_handles; }
int Double_Moves(void) { return moves; }
