//! What the launcher and a fork server say to each other, over sequenced-packet sockets.
//!
//! A request is one packet on the control socket: the number of filter instructions as a `u64`,
//! the instructions, then each argument with its terminator. It carries the run's channel, input,
//! output, error, working folder, both ends of its kill switch, the memory for its flags if the
//! server has a plan, and its Landlock rules if it is confined. The channel answers with
//! [`Report::Started`], then [`Report::Ended`].
//!
//! A plan for instrumenting the tool is 32-bit words. For each file it has the sizes of the name,
//! the flags, the stubs, the fix-ups and four lists of patches; the fix-ups; the patches, as pairs;
//! and then the bytes of the name and the stubs, padded to a word. The launcher's
//! `InstrumentedFile` says what each means.
//!
//! A run's memory for flags is a page that starts
//! with a status byte, and then each file's flags.

use core::ffi::{CStr, c_int};

use crate::sys::{self, IoVec, MessageHeader, Rights};

/// The server's descriptor for the control socket.
pub const CONTROL_FD: c_int = 3;
/// The server's descriptor for this library, until it is loaded.
pub const LIBRARY_FD: c_int = 4;
/// The server's descriptor for its plan, if it has one, until that is applied.
pub const PLAN_FD: c_int = 5;
/// The status of a run whose flags tell of every instrumented function that it has entered.
pub const RECORDING: u8 = 1;
/// The status of a run that has thrown an exception or aborted.
pub const SPOILED: u8 = 2;
/// What the loader is told. The server removes these before any run sees them.
pub const LOADER_SETTINGS: [(&CStr, &str); 2] =
    [(c"LD_PRELOAD", "/proc/self/fd/4"), (c"LD_BIND_NOW", "1")];

/// The longest request.
pub const MAX_REQUEST_BYTES: usize = 64 << 10;
/// The most arguments in a request.
pub const MAX_ARGUMENTS: usize = 1024;
/// The most descriptors in a request.
pub const MAX_REQUEST_FDS: usize = 9;

/// A message to the launcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Report {
    /// The server has reached the tool's `main`.
    Ready,
    /// The run is set up. If it has a filter, the packet carries its seccomp listener.
    Started { pid: i32 },
    /// The run's process has been reaped.
    Ended { wait_status: i32, cpu_micros: u64 },
}

impl Report {
    /// The size of a packet.
    pub const BYTES: usize = 16;

    fn encode(self) -> [u8; Self::BYTES] {
        let (tag, small, large) = match self {
            Self::Ready => (1, 0, 0),
            Self::Started { pid } => (2, pid, 0),
            Self::Ended { wait_status, cpu_micros } => (3, wait_status, cpu_micros),
        };
        (tag | u128::from(small as u32) << 32 | u128::from(large) << 64).to_ne_bytes()
    }

    /// Reads a packet.
    pub fn decode(packet: &[u8]) -> Option<Self> {
        let bits = u128::from_ne_bytes(packet.try_into().ok()?);
        let (small, large) = ((bits >> 32) as i32, (bits >> 64) as u64);
        match bits as u32 {
            1 => Some(Self::Ready),
            2 => Some(Self::Started { pid: small }),
            3 => Some(Self::Ended { wait_status: small, cpu_micros: large }),
            _ => None,
        }
    }

    pub(crate) fn send(self, socket: c_int, attached: Option<c_int>) -> Result<(), c_int> {
        let mut packet = self.encode();
        let mut part = IoVec { base: packet.as_mut_ptr(), length: packet.len() };
        let mut rights = attached.map(|fd| Rights::new([fd]));
        let message = MessageHeader::new(&mut part, rights.as_mut());
        // SAFETY: the header points to locals that outlive the call.
        sys::check(unsafe { sys::sendmsg(socket, &message, sys::MSG_NOSIGNAL) } as i64).map(drop)
    }
}
