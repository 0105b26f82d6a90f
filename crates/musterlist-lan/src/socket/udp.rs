//! One non-blocking UDP socket that knows where each datagram came in.

use std::io::{self, IoSliceMut};
use std::net::SocketAddr;
use std::slice;

use quinn_udp::{RecvMeta, UdpSocketState};
use socket2::{Domain, Protocol, Socket, Type};

use crate::{Arrival, Transmit};

/// About the most datagrams from one socket in one poll, so that a flood cannot hold up a frame.
const DATAGRAMS_PER_POLL: usize = 256;
/// Room for a full list of servers that all answer at once. The system may grant less.
const BUFFER_SIZE: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Udp {
    pub(super) socket: Socket,
    state: UdpSocketState,
}

impl Udp {
    /// A fixed port is shared with other programs; port 0 gives one that is ours alone.
    pub(super) fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM, Some(Protocol::UDP))?;
        match address {
            SocketAddr::V4(_) => socket.set_broadcast(true)?,
            SocketAddr::V6(_) => socket.set_only_v6(true)?,
        }
        if address.port() != 0 {
            socket.set_reuse_address(true)?;
            #[cfg(all(unix, not(any(target_os = "solaris", target_os = "illumos"))))]
            socket.set_reuse_port(true)?;
        }
        let _ = socket.set_recv_buffer_size(BUFFER_SIZE);
        let _ = socket.set_send_buffer_size(BUFFER_SIZE);
        socket.bind(&address.into())?;
        let state = UdpSocketState::new((&socket).into())?;
        Ok(Self { socket, state })
    }

    pub(super) fn send(&self, transmit: Transmit<'_>) -> io::Result<()> {
        let transmit = quinn_udp::Transmit {
            destination: transmit.to,
            src_ip: transmit.from,
            contents: transmit.bytes,
            ecn: None,
            segment_size: None,
        };
        self.state.try_send((&self.socket).into(), &transmit)
    }

    pub(super) fn receive(&self, buffer: &mut [u8], handle: impl FnMut(Arrival, &[u8])) {
        let read = |buffer: &mut [u8]| {
            let mut meta = RecvMeta::default();
            let buffers = &mut [IoSliceMut::new(buffer)];
            self.state.recv((&self.socket).into(), buffers, slice::from_mut(&mut meta))?;
            Ok(meta)
        };
        drain(buffer, read, handle);
    }
}

fn drain(
    buffer: &mut [u8],
    mut read: impl FnMut(&mut [u8]) -> io::Result<RecvMeta>,
    mut handle: impl FnMut(Arrival, &[u8]),
) {
    let mut spent = 0;
    while spent < DATAGRAMS_PER_POLL {
        spent += 1;
        match read(buffer) {
            Ok(meta) => {
                let arrival = Arrival {
                    source: meta.addr,
                    destination: meta.dst_ip,
                    interface: meta.interface_index,
                };
                // The system may join a sender's datagrams into one read.
                let datagrams = buffer[..meta.len].chunks(meta.stride.max(1));
                spent += datagrams.len().saturating_sub(1);
                for datagram in datagrams {
                    handle(arrival, datagram);
                }
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
            // Such as the "connection reset" with which Windows reports that an earlier datagram's
            // receiver had gone. It says nothing about the next datagram.
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind::{ConnectionRefused, ConnectionReset, WouldBlock};

    use super::*;

    fn datagrams(buffer: &mut [u8], bytes: &[u8], stride: usize) -> RecvMeta {
        buffer[..bytes.len()].copy_from_slice(bytes);
        let mut meta = RecvMeta::default();
        (meta.len, meta.stride) = (bytes.len(), stride);
        meta
    }

    #[test]
    fn datagrams_behind_a_connection_reset_are_still_served() {
        let mut script =
            [Err(ConnectionReset), Ok("ab"), Err(ConnectionRefused), Ok("cdef"), Err(WouldBlock)]
                .into_iter();
        let read = |buffer: &mut [u8]| Ok(datagrams(buffer, script.next().unwrap()?.as_bytes(), 2));
        let mut served = Vec::new();
        drain(&mut [0; 8], read, |_, datagram| served.push(datagram.to_vec()));
        assert_eq!(served, [b"ab", b"cd", b"ef"]);
    }

    #[test]
    fn an_endless_flood_gives_the_frame_back() {
        for joined in [&b"x"[..], b"xxxxxxxx"] {
            let mut served = 0;
            drain(&mut [0; 8], |buffer| Ok(datagrams(buffer, joined, 1)), |_, _| served += 1);
            assert_eq!(served, DATAGRAMS_PER_POLL);
        }
    }
}
