//! A TCP relay that can damage, stall or watch what passes.

use std::sync::Arc;

use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};

use crate::*;

/// Which way bytes are going.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Up,
    Down,
}

/// Sees each piece with the number of bytes before it, and says whether to pass it on.
pub trait Filter: Fn(Direction, usize, &mut [u8]) -> bool + Send + Sync + 'static {}
impl<F: Fn(Direction, usize, &mut [u8]) -> bool + Send + Sync + 'static> Filter for F {}

/// Relays to `server` until the test ends, and returns the address to use instead.
pub async fn start(server: SocketAddr, filter: impl Filter) -> SocketAddr {
    let listener = TcpListener::bind(ANY_PORT).await.unwrap();
    let (address, filter) = (listener.local_addr().unwrap(), Arc::new(filter));
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let Ok(server) = TcpStream::connect(server).await else { continue };
            let (client, server) = (client.into_split(), server.into_split());
            tokio::spawn(relay(client.0, server.1, Direction::Up, filter.clone()));
            tokio::spawn(relay(server.0, client.1, Direction::Down, filter.clone()));
        }
    });
    address
}

async fn relay(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    direction: Direction,
    filter: Arc<impl Filter>,
) {
    let (mut buffer, mut passed) = (vec![0; 64 << 10], 0);
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        let piece = &mut buffer[..length];
        if filter(direction, passed, piece) && to.write_all(piece).await.is_err() {
            break;
        }
        passed += length;
    }
}
